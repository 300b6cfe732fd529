//! Fetching by build id from debuginfod servers. The settings and the cache are those of elfutils' client.

use std::{
    env,
    fs::{self, File},
    io::{self, Read, Seek, Write},
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::{Duration, Instant},
};

use etcetera::BaseStrategy;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use ureq::{
    http::{HeaderMap, HeaderName, HeaderValue},
    tls::TlsConfig,
};

use super::finder::same_build;
use crate::{
    error::{Error, Result},
    format::bytes::hex,
    symbols::{elf::file::Elf, files::blob::open_regular},
};

/// The largest debug files, of browsers and kernels, are a few gigabytes.
const MAX_BYTES: u64 = 16 << 30;
/// A server must send this much within each timeout.
const MIN_BYTES_PER_TIMEOUT: u64 = 100 << 10;
const DEFAULT_TIMEOUT_SECONDS: i64 = 90;
const DEFAULT_MISS_SECONDS: u64 = 600;
const SOURCE: &str = "source/";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const NOT_SERVED: &str = "no server has it";

#[derive(Debug)]
pub struct Debuginfod {
    servers: Vec<Server>,
    cache: PathBuf,
    agent: ureq::Agent,
    headers: HeaderMap,
    timeout: Option<Duration>,
    max_bytes: u64,
}

#[derive(Debug, Default)]
struct Server {
    url: String,
    /// Requests wait for the first one, so that a dead server costs one timeout.
    has_answered: Mutex<bool>,
    /// Why it is not asked again.
    given_up: OnceLock<String>,
}

enum Failure {
    NotFound,
    OfFile(String),
    OfServer(String),
}

fn setting(name: &str) -> Option<std::ffi::OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// Zero or less means no limit.
fn limit(name: &str, default: i64) -> Result<Option<u64>> {
    let number = setting(name).map_or(Ok(default), |value| value.to_string_lossy().trim().parse());
    let number = number.map_err(|_| Error::usage(format!("{name} must be a whole number")))?;
    Ok(u64::try_from(number).ok().filter(|&number| number > 0))
}

fn seconds(name: &str, default: i64) -> Result<Option<Duration>> {
    // A deadline beyond the clock's range would panic.
    Ok(limit(name, default)?.map(|seconds| Duration::from_secs(seconds.min(u32::MAX.into()))))
}

fn headers() -> Result<HeaderMap> {
    let Some(path) = setting("DEBUGINFOD_HEADERS_FILE").map(PathBuf::from) else {
        return Ok(HeaderMap::new());
    };
    let faulty = |cause: String| {
        Error::file(
            "read",
            &path,
            format!("{cause}; correct DEBUGINFOD_HEADERS_FILE"),
        )
    };
    let text = fs::read_to_string(&path).map_err(|error| faulty(error.to_string()))?;
    let header = |line: &str| {
        let (name, value) = line.split_once(':')?;
        Some((
            HeaderName::try_from(name.trim()).ok()?,
            HeaderValue::try_from(value.trim()).ok()?,
        ))
    };
    let lines = (1..)
        .zip(text.trim_start_matches('\u{feff}').lines())
        .filter(|(_, line)| !line.trim().is_empty());
    // The line may hold a secret, so the message only counts it.
    lines
        .map(|(number, line)| {
            header(line).ok_or_else(|| faulty(format!("line {number} is not NAME: VALUE")))
        })
        .collect()
}

fn cache_folder() -> Option<PathBuf> {
    let older =
        || Some(env::home_dir()?.join(".debuginfod_client_cache")).filter(|folder| folder.is_dir());
    let usual = || {
        Some(
            etcetera::choose_base_strategy()
                .ok()?
                .cache_dir()
                .join("debuginfod_client"),
        )
    };
    setting("DEBUGINFOD_CACHE_PATH")
        .map(PathBuf::from)
        .or_else(older)
        .or_else(usual)
}

/// The list may hold tags, which set the policy for the URLs after them.
fn servers(list: &str) -> Vec<Server> {
    let (mut servers, mut needs_signatures) = (Vec::new(), false);
    for word in list.split_whitespace() {
        if let Some(policy) = word.strip_prefix("ima:") {
            needs_signatures = policy == "enforcing";
            continue;
        }
        let scheme = if word.contains("://") { "" } else { "http://" };
        let server = Server {
            url: format!("{scheme}{}", word.trim_end_matches('/')),
            ..Server::default()
        };
        if needs_signatures {
            _ = server
                .given_up
                .set("ima:enforcing is set, and perf-sql cannot check signatures".into());
        }
        servers.push(server);
    }
    servers
}

impl Debuginfod {
    /// Reads the `DEBUGINFOD_` variables.
    pub fn from_environment() -> Result<Self> {
        let servers = servers(&env::var("DEBUGINFOD_URLS").unwrap_or_default());
        if servers.is_empty() {
            return Err(Error::usage(
                "--debuginfod needs a server; set DEBUGINFOD_URLS",
            ));
        }
        let cache = cache_folder()
            .ok_or_else(|| Error::usage("--debuginfod needs a cache; set DEBUGINFOD_CACHE_PATH"))?;
        let timeout = seconds("DEBUGINFOD_TIMEOUT", DEFAULT_TIMEOUT_SECONDS)?;
        #[allow(deprecated, reason = "it lacks only post-quantum key exchange")]
        let ring = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(ring);
        let agent = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_recv_response(timeout)
            .timeout_per_read(timeout)
            .timeout_global(seconds("DEBUGINFOD_MAXTIME", 0)?)
            .build()
            .new_agent();
        let max_bytes = limit("DEBUGINFOD_MAXSIZE", 0)?.unwrap_or(MAX_BYTES);
        Ok(Self {
            servers,
            cache,
            agent,
            headers: headers()?,
            timeout,
            max_bytes,
        })
    }

    /// The cached `artifact` (`executable` or `debuginfo`), downloaded first if need be, or why there is none.
    pub(crate) fn fetch(&self, build_id: &[u8], artifact: &str) -> Result<PathBuf, String> {
        self.fetch_as(build_id, artifact, artifact)
    }

    /// The same for a source file, by the path that DWARF gives it.
    pub(crate) fn fetch_source(&self, build_id: &[u8], path: &Path) -> Option<PathBuf> {
        // The path is untrusted, and must not lead to another of the server's resources.
        let mut parts = Vec::new();
        for component in path.components() {
            match component {
                Component::Normal(name) => {
                    parts.push(percent_encode(name.as_bytes(), ESCAPED).to_string())
                }
                Component::ParentDir => _ = parts.pop(),
                _ => {}
            }
        }
        let artifact = format!("{SOURCE}{}", parts.join("/"));
        let name = format!(
            "source-{}",
            &blake3::hash(artifact.as_bytes()).to_hex()[..32]
        );
        self.fetch_as(build_id, &artifact, &name).ok()
    }

    pub(crate) fn has_cached(&self, path: &Path) -> bool {
        path.starts_with(&self.cache)
    }

    fn fetch_as(&self, build_id: &[u8], artifact: &str, name: &str) -> Result<PathBuf, String> {
        let target = self.cache.join(hex(build_id)).join(name);
        match fs::metadata(&target) {
            Ok(file) if file.len() > 0 => return Ok(target),
            Ok(file) if self.is_recent_miss(&file) => return Err(NOT_SERVED.into()),
            _ => {}
        }
        let mut first_failure = None;
        for server in &self.servers {
            let cause = match self.download(server, build_id, artifact, &target) {
                Ok(()) => return Ok(target),
                Err(Failure::NotFound) => continue,
                Err(Failure::OfFile(cause)) => cause,
                Err(Failure::OfServer(cause)) => server.given_up.get_or_init(|| cause).clone(),
            };
            first_failure.get_or_insert(format!("{}: {cause}", server.name()));
        }
        Err(first_failure.unwrap_or_else(|| {
            // An empty file remembers the miss. Without one, the next run merely asks again.
            _ = store(&mut io::empty(), &target);
            NOT_SERVED.into()
        }))
    }

    fn is_recent_miss(&self, marker: &fs::Metadata) -> bool {
        let chosen = fs::read_to_string(self.cache.join("cache_miss_s")).ok();
        let seconds = chosen
            .and_then(|text| text.trim().parse().ok())
            .unwrap_or(DEFAULT_MISS_SECONDS);
        let age = marker.modified().ok().and_then(|time| time.elapsed().ok());
        age.is_some_and(|age| age.as_secs() < seconds)
    }

    fn download(
        &self,
        server: &Server,
        build_id: &[u8],
        artifact: &str,
        target: &Path,
    ) -> Result<(), Failure> {
        let (size, body) = self.request(
            server,
            &format!("{}/buildid/{}/{artifact}", server.url, hex(build_id)),
        )?;
        self.check_size(size.unwrap_or(0))?;
        // A file without a name leaves nothing behind, however the process ends.
        let create =
            || fs::create_dir_all(&self.cache).and_then(|()| tempfile::tempfile_in(&self.cache));
        let mut file = create().map_err(|error| self.unwritable(error))?;
        self.receive(body, &mut file)?;
        let served_id = Elf::build_id_of(&file);
        let is_wanted = |served: Vec<u8>| same_build(&build_id[..build_id.len().min(20)], &served);
        if !artifact.starts_with(SOURCE) && !served_id.is_some_and(is_wanted) {
            return Err(Failure::OfFile(
                "it sent something other than a file with that build id".into(),
            ));
        }
        file.rewind()
            .and_then(|()| store(&mut file, target))
            .map_err(|error| self.unwritable(error))
    }

    /// The body, and its size if that is announced.
    fn request(&self, server: &Server, url: &str) -> Result<(Option<u64>, Box<dyn Read>), Failure> {
        let has_answered = server
            .has_answered
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let mut first = (!*has_answered).then_some(has_answered);
        if let Some(cause) = server.given_up.get() {
            return Err(Failure::OfServer(cause.clone()));
        }
        if let Some(path) = url.strip_prefix("file://") {
            let path = percent_decode_str(path).decode_utf8_lossy();
            let file = open_regular(Path::new(&*path)).ok_or(Failure::NotFound)?;
            return Ok((None, Box::new(file)));
        }
        let request = self
            .headers
            .iter()
            .fold(self.agent.get(url), |request, (name, value)| {
                request.header(name, value)
            });
        let response = request.call().map_err(|error| match error {
            ureq::Error::Timeout(ureq::Timeout::Global) => {
                Failure::OfServer("it did not answer in time; raise DEBUGINFOD_MAXTIME".into())
            }
            other => failure(other),
        });
        match &response {
            Err(Failure::OfServer(cause)) => _ = server.given_up.set(cause.clone()),
            _ => first
                .iter_mut()
                .for_each(|has_answered| **has_answered = true),
        }
        let body = response?.into_body();
        Ok((body.content_length(), Box::new(body.into_reader())))
    }

    fn receive(&self, mut body: impl Read, file: &mut File) -> Result<(), Failure> {
        let (mut buffer, mut total) = (vec![0; 64 << 10], 0);
        // When the server last met its quota, and the total by then.
        let mut mark = (Instant::now(), 0);
        loop {
            let length = body
                .read(&mut buffer)
                .map_err(|error| match failure(error.into()) {
                    Failure::OfServer(cause) if self.is_overdue(mark.0) => Failure::OfServer(cause),
                    Failure::OfServer(cause) => Failure::OfFile(cause),
                    other => other,
                })?;
            if length == 0 {
                return Ok(());
            }
            total += length as u64;
            self.check_size(total)?;
            file.write_all(&buffer[..length])
                .map_err(|error| self.unwritable(error))?;
            if total - mark.1 >= MIN_BYTES_PER_TIMEOUT {
                mark = (Instant::now(), total);
            } else if self.is_overdue(mark.0) {
                return Err(failure(ureq::Error::Timeout(ureq::Timeout::RecvBody)));
            }
        }
    }

    fn is_overdue(&self, since: Instant) -> bool {
        self.timeout
            .is_some_and(|timeout| since.elapsed() >= timeout)
    }

    fn check_size(&self, bytes: u64) -> Result<(), Failure> {
        let excess = || {
            Failure::OfFile(format!(
                "it has over {} bytes; raise DEBUGINFOD_MAXSIZE",
                self.max_bytes
            ))
        };
        if bytes > self.max_bytes {
            Err(excess())
        } else {
            Ok(())
        }
    }

    fn unwritable(&self, error: io::Error) -> Failure {
        Failure::OfFile(format!(
            "cannot write to {}: {error}; set DEBUGINFOD_CACHE_PATH",
            self.cache.display()
        ))
    }
}

fn failure(error: ureq::Error) -> Failure {
    match error {
        ureq::Error::StatusCode(404) => Failure::NotFound,
        ureq::Error::StatusCode(status) => {
            Failure::OfFile(format!("it answered with status {status}"))
        }
        ureq::Error::Timeout(ureq::Timeout::Global) => {
            Failure::OfFile("the download timed out; raise DEBUGINFOD_MAXTIME".into())
        }
        ureq::Error::Timeout(_) => {
            Failure::OfServer("it timed out; raise DEBUGINFOD_TIMEOUT".into())
        }
        // These repeat the URL, with any password in it.
        ureq::Error::BadUri(_) | ureq::Error::Http(_) => {
            Failure::OfServer("that is no valid URL".into())
        }
        other => Failure::OfServer(other.to_string()),
    }
}

fn store(content: &mut impl Read, target: &Path) -> io::Result<()> {
    let folder = target.parent().unwrap_or(target);
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    io::copy(content, draft.as_file_mut())?;
    draft.persist(target)?;
    Ok(())
}

impl Server {
    /// Without a user and password, since a status can end up in an archive.
    fn name(&self) -> &str {
        self.url.rsplit('@').next().unwrap_or_default()
    }
}
