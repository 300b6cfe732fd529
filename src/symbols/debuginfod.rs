//! Fetching by build id from debuginfod servers, into the cache that their other clients use.

use std::{env, fs, io, path::PathBuf, time::Duration};

use etcetera::BaseStrategy;

use super::{elf::Elf, search::same_build};
use crate::format::bytes::hex;

/// The largest debug files, of browsers and kernels, are a few gigabytes.
const MAX_BYTES: u64 = 16 << 30;

/// The cached `artifact` (`executable` or `debuginfo`), downloaded first if need be.
pub fn fetch(urls: &[String], build_id: &[u8], artifact: &str) -> Option<PathBuf> {
    urls.first()?;
    let default_cache = || Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("debuginfod_client"));
    let folder =
        env::var_os("DEBUGINFOD_CACHE_PATH").map(PathBuf::from).or_else(default_cache)?.join(hex(build_id));
    let target = folder.join(artifact);
    // Other clients leave an empty file to remember that no server had it.
    if fs::metadata(&target).is_ok_and(|file| file.len() > 0) {
        return Some(target);
    }
    let patience = env::var("DEBUGINFOD_TIMEOUT").ok().and_then(|seconds| seconds.parse().ok()).unwrap_or(90);
    let agent = ureq::Agent::config_builder()
        .timeout_connect(Some(Duration::from_secs(patience.min(10))))
        .timeout_recv_response(Some(Duration::from_secs(patience)))
        .timeout_recv_body(Some(Duration::from_secs(patience.saturating_mul(20))))
        .build()
        .new_agent();
    urls.iter().find_map(|url| {
        let url = format!("{}/buildid/{}/{artifact}", url.trim_end_matches('/'), hex(build_id));
        let mut response = agent.get(url).call().ok()?;
        fs::create_dir_all(&folder).ok()?;
        let mut download = tempfile::NamedTempFile::new_in(&folder).ok()?;
        io::copy(&mut response.body_mut().with_config().limit(MAX_BYTES).reader(), &mut download).ok()?;
        let served_id = Elf::open(download.path())?.build_id?;
        same_build(&build_id[..build_id.len().min(20)], &served_id)
            .then(|| download.persist(&target).ok())??;
        Some(target.clone())
    })
}
