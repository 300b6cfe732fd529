//! Imports go one way: there is no cycle through a folder, and none at all in `tables/`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use crate::support::*;

type Module = Vec<String>;

/// The paths in a `use` tree such as `a::{b, c::{d, e}}`.
fn paths(tree: &str) -> Vec<Module> {
    let (mut prefixes, mut current, mut found) = (vec![Module::new()], Module::new(), Vec::new());
    for part in tree.split_inclusive(['{', '}', ',', ';']) {
        let (words, end) = part.split_at(part.len() - 1);
        current.extend(
            words
                .split("::")
                .map(str::trim)
                .filter(|word| !word.is_empty())
                .map(str::to_owned),
        );
        if end == "{" {
            prefixes.push(current.clone());
            continue;
        }
        found.extend((!words.trim().is_empty()).then_some(current));
        if end == "}" {
            prefixes.pop();
        }
        current = prefixes.last().unwrap().clone();
    }
    found
}

/// Adds each file's module, with what it imports from its own crate.
fn read_imports(folder: &Path, module: &Module, imports: &mut BTreeMap<Module, Vec<Module>>) {
    for path in fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let own = if ["mod", "lib"].contains(&&*name) {
            module.clone()
        } else {
            [&module[..], &[name]].concat()
        };
        if path.is_dir() {
            read_imports(&path, &own, imports);
            continue;
        }
        let text = fs::read_to_string(&path).unwrap();
        let trees = text
            .split("\nuse ")
            .skip(1)
            .flat_map(|rest| rest.split_inclusive(';').next());
        let absolute = trees.flat_map(paths).filter_map(|path| {
            let ups = path.iter().take_while(|word| *word == "super").count();
            match &*path[0] {
                "crate" => Some(path[1..].to_vec()),
                "super" => Some([&own[..own.len() - ups], &path[ups..]].concat()),
                _ => None,
            }
        });
        imports.entry(own.clone()).or_default().extend(absolute);
    }
}

#[test]
fn imports_have_no_cycle() {
    for root in ["src", "crates/perf-recording/src"] {
        let mut imports = BTreeMap::new();
        read_imports(Path::new(&source_path(root)), &Module::new(), &mut imports);
        // An import counts between the two siblings under which its ends lie.
        let mut edges = BTreeSet::new();
        for (from, to) in imports
            .iter()
            .flat_map(|(from, all)| all.iter().map(move |to| (from, to)))
        {
            let depth = from.iter().zip(to).take_while(|(a, b)| a == b).count() + 1;
            edges.extend(
                from.get(..depth)
                    .zip(to.get(..depth))
                    .filter(|(_, to)| imports.contains_key(*to)),
            );
        }
        assert!(edges.len() > 100, "{root}");
        let is_folder = |module: &[String]| {
            Path::new(&source_path(root))
                .join(module.join("/"))
                .is_dir()
        };
        for start in imports
            .keys()
            .filter(|module| !module.is_empty() && (is_folder(module) || module[0] == "tables"))
        {
            let (mut reached, mut waiting) = (BTreeSet::new(), vec![&start[..]]);
            while let Some(module) = waiting.pop() {
                waiting.extend(
                    edges
                        .iter()
                        .filter(|(from, to)| *from == module && reached.insert(*to))
                        .map(|edge| edge.1),
                );
            }
            assert!(
                !reached.contains(&start[..]),
                "{start:?} imports itself through {reached:?}"
            );
        }
    }
}
