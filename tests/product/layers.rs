//! Checks of the source: its imports point down the table in docs/architecture.md and form no
//! circle, and its causes are translated.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};

/// The names of a module and of those around it, from the crate's root down.
type ModulePath = Vec<String>;

/// What one file names outside its tests.
#[derive(Default)]
struct Imports {
    used: Vec<ModulePath>,
    /// By the name that it offers them under.
    reexported: BTreeMap<String, ModulePath>,
}

fn names(path: &[&syn::Ident]) -> ModulePath {
    path.iter().map(ToString::to_string).collect()
}

/// Lists the paths in a `use`, each with the name that it brings in.
fn flatten<'a>(tree: &'a syn::UseTree, mut path: Vec<&'a syn::Ident>) -> Vec<(String, ModulePath)> {
    let (name, last) = match tree {
        syn::UseTree::Path(it) => {
            path.push(&it.ident);
            return flatten(&it.tree, path);
        }
        syn::UseTree::Group(it) => {
            return it
                .items
                .iter()
                .flat_map(|it| flatten(it, path.clone()))
                .collect();
        }
        syn::UseTree::Glob(_) => return vec![("*".into(), names(&path))],
        syn::UseTree::Name(it) => (&it.ident, &it.ident),
        syn::UseTree::Rename(it) => (&it.rename, &it.ident),
    };
    path.push(last);
    vec![(name.to_string(), names(&path))]
}

impl Visit<'_> for Imports {
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let paths = flatten(&item.tree, Vec::new());
        match item.vis {
            syn::Visibility::Inherited => self.used.extend(paths.into_iter().map(|it| it.1)),
            _ => self.reexported.extend(paths),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.used.push(names(&Vec::from_iter(
                path.segments.iter().map(|it| &it.ident),
            )));
        }
        visit::visit_path(self, path);
    }
}

struct Source(BTreeMap<ModulePath, Imports>);

impl Source {
    fn read() -> Self {
        let mut source = Self(BTreeMap::new());
        source.add(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[]);
        source
    }

    fn add(&mut self, folder: &Path, parent: &[String]) {
        for file in std::fs::read_dir(folder).unwrap() {
            let file = file.unwrap().path();
            let name = file.file_stem().unwrap().to_str().unwrap();
            let mut module = parent.to_vec();
            module.extend((name != "mod").then(|| name.to_owned()));
            if file.is_dir() {
                self.add(&file, &module);
            } else if file.extension().is_some_and(|it| it == "rs")
                && !name.ends_with("tests")
                && !parent.is_empty()
            {
                let syntax = syn::parse_file(&std::fs::read_to_string(&file).unwrap()).unwrap();
                self.0.entry(module).or_default().visit_file(&syntax);
            }
        }
    }

    /// Finds the file that defines what `path` names in `module`. `None` if it is not ours.
    fn resolve(&self, module: &[String], path: &[String]) -> Option<ModulePath> {
        let mut found = module.to_vec();
        for (at, name) in path.iter().enumerate() {
            let child = [&found[..], std::slice::from_ref(name)].concat();
            match name.as_str() {
                "crate" => found.clear(),
                "super" => drop(found.pop()),
                "self" => {}
                _ if self.0.contains_key(&child) => found = child,
                _ if at == 0 => return None,
                _ => {
                    let origin = self.0.get(&found)?.reexported.get(name);
                    let origin = origin.map(|it| [it, &path[at + 1..]].concat());
                    return origin
                        .and_then(|it| self.resolve(&found, &it))
                        .or(Some(found));
                }
            }
        }
        Some(found)
    }

    /// Lists each file with each other file that it imports from.
    fn edges(&self) -> BTreeSet<(ModulePath, ModulePath)> {
        let mut edges = BTreeSet::new();
        for (module, imports) in &self.0 {
            let targets = imports
                .used
                .iter()
                .filter_map(|path| self.resolve(module, path));
            edges.extend(
                targets
                    .filter(|it| it != module)
                    .map(|it| (module.clone(), it)),
            );
        }
        edges
    }
}

/// Reads the folders in each row of the table, from the top down.
fn documented_layers() -> Vec<Vec<&'static str>> {
    let rows = include_str!("../../docs/architecture.md").lines();
    let first_cells = rows.filter_map(|row| row.strip_prefix("| `")?.split('|').next());
    let folders = |cell: &'static str| {
        cell.split('`')
            .filter_map(|it| it.strip_suffix('/'))
            .collect()
    };
    first_cells.map(folders).collect()
}

#[test]
fn imports_point_down_the_table() {
    let layers = documented_layers();
    let layer_of = |module: &ModulePath| {
        let layer = layers
            .iter()
            .position(|row| row.contains(&module[0].as_str()));
        layer.unwrap_or_else(|| panic!("docs/architecture.md lacks {}/", module[0]))
    };
    let edges = Source::read().edges();
    assert!(
        edges.len() > 1000,
        "only {} imports were found",
        edges.len()
    );
    let upward = edges
        .iter()
        .filter(|(from, to)| layer_of(from) > layer_of(to));
    let upward =
        Vec::from_iter(upward.map(|(from, to)| format!("{} -> {}", from.join("/"), to.join("/"))));
    assert!(upward.is_empty(), "these point up: {upward:#?}");
}

#[test]
fn imports_form_no_circle() {
    // Between two entries of a folder, an import counts for all that is inside them.
    let mut edges = BTreeSet::new();
    for (from, to) in Source::read().edges() {
        let depth = from.iter().zip(&to).take_while(|(a, b)| a == b).count() + 1;
        let entry = |module: &ModulePath| module[..depth.min(module.len())].join("/");
        let own_file = |module: &ModulePath| if module.len() < depth { "/mod" } else { "" };
        edges.insert((entry(&from) + own_file(&from), entry(&to) + own_file(&to)));
    }
    // What remains when all dead ends are removed is part of a circle.
    loop {
        let (sources, targets): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
        let before = edges.len();
        edges.retain(|(from, to)| targets.contains(from) && sources.contains(to));
        if edges.len() == before {
            break;
        }
    }
    let circles = Vec::from_iter(edges.iter().map(|(from, to)| format!("{from} -> {to}")));
    assert!(circles.is_empty(), "these form circles: {circles:#?}");
}

#[test]
fn every_cause_has_a_chinese_form() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let chinese = std::fs::read_to_string(source.join("http/assets/chinese.js")).unwrap();
    let form = regex::Regex::new(r#"(?s)cause!\(\s*("(?:[^"\\]|\\.)*")"#).unwrap();
    let mut forms = Vec::new();
    for module in Source::read()
        .0
        .keys()
        .filter(|it| it.join("/") != "base/cause")
    {
        let text =
            std::fs::read_to_string(source.join(module.join("/") + ".rs")).unwrap_or_default();
        let as_key = |literal| {
            serde_json::json!(syn::parse_str::<syn::LitStr>(literal).unwrap().value()).to_string()
        };
        forms.extend(
            form.captures_iter(&text)
                .map(|it| as_key(it.get(1).unwrap().as_str())),
        );
    }
    assert!(forms.len() > 20);
    forms.retain(|form| !chinese.contains(&format!("{form}:")));
    assert_eq!(forms, [""; 0]);
}
