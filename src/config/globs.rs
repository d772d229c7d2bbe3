//! Lists of globs: over tool names and ids, and over folders.

use std::borrow::Cow;
use std::path::Path;

use globset::{GlobBuilder, GlobSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::files;

/// Globs over tool names or ids. In a config they are a list of strings.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Globs {
    patterns: Vec<String>,
    set: GlobSet,
}

impl Globs {
    /// Whether any of the globs matches `name`.
    pub fn matches(&self, name: &str) -> bool {
        self.set.is_match(name)
    }

    /// Whether each of `other`'s patterns is one of these.
    pub fn includes(&self, other: &Self) -> bool {
        other
            .patterns
            .iter()
            .all(|pattern| self.patterns.contains(pattern))
    }

    /// Returns the patterns that have no wildcard, and so match only one name.
    pub fn literal_names(&self) -> impl Iterator<Item = &str> {
        self.patterns
            .iter()
            .map(String::as_str)
            .filter(|pattern| !pattern.contains(['*', '?', '[', '{', '\\']))
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }
}

/// What a glob is matched against.
#[derive(Clone, Copy, PartialEq)]
enum Subject {
    Name,
    /// `*` stops at a separator, and Windows ignores case.
    Folder,
}

fn compile(patterns: &[String], subject: Subject) -> Result<GlobSet, globset::Error> {
    let is_folder = subject == Subject::Folder;
    let mut globs = Vec::new();
    for pattern in patterns {
        let glob = GlobBuilder::new(pattern)
            .literal_separator(is_folder)
            .case_insensitive(is_folder && cfg!(windows))
            .build()?;
        globs.push(glob);
    }
    GlobSet::new(globs)
}

impl TryFrom<Vec<String>> for Globs {
    type Error = globset::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, globset::Error> {
        Ok(Self {
            set: compile(&patterns, Subject::Name)?,
            patterns,
        })
    }
}

impl From<Globs> for Vec<String> {
    fn from(globs: Globs) -> Self {
        globs.patterns
    }
}

impl PartialEq for Globs {
    fn eq(&self, other: &Self) -> bool {
        self.patterns == other.patterns
    }
}

impl JsonSchema for Globs {
    fn schema_name() -> Cow<'static, str> {
        "Globs".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        Vec::<String>::json_schema(generator)
    }
}

/// The folders in which a server is on offer.
///
/// A pattern also covers what is below it, and a leading `!` excludes.
#[derive(Debug)]
pub struct FolderGlobs {
    /// `None` where there are only exclusions.
    included: Option<GlobSet>,
    excluded: GlobSet,
}

impl FolderGlobs {
    /// Compiles `patterns`, of which the relative ones start at `base`.
    pub fn new(patterns: &[String], base: &Path) -> Result<Self, globset::Error> {
        let mut included = Vec::new();
        let mut excluded = Vec::new();
        for pattern in patterns {
            match pattern.strip_prefix('!') {
                Some(pattern) => excluded.push(absolute_pattern(pattern, base)),
                None => included.push(absolute_pattern(pattern, base)),
            }
        }
        let has_only_exclusions = included.is_empty() && !excluded.is_empty();
        let included = if has_only_exclusions {
            None
        } else {
            Some(compile(&included, Subject::Folder)?)
        };
        let excluded = compile(&excluded, Subject::Folder)?;
        Ok(Self { included, excluded })
    }

    /// Whether `workspace` is included and not excluded. No pattern covers a missing workspace.
    pub fn matches(&self, workspace: Option<&Path>) -> bool {
        let Some(workspace) = workspace else {
            return self.included.is_none();
        };
        let covers = |set: &GlobSet| workspace.ancestors().any(|folder| set.is_match(folder));
        self.included.as_ref().is_none_or(covers) && !covers(&self.excluded)
    }
}

/// Rewrites a pattern over folders so that it matches canonical, absolute paths.
fn absolute_pattern(pattern: &str, base: &Path) -> String {
    let pattern = files::with_home(&pattern.replace("${userHome}", "~"));
    let pattern = pattern.strip_suffix("/**").unwrap_or(&pattern);
    if pattern.starts_with("**") {
        return pattern.to_owned();
    }
    let path = files::canonical(&base.join(pattern));
    let text = path
        .to_string_lossy()
        .replace(std::path::MAIN_SEPARATOR, "/");
    // The name of a real folder is no pattern, even with brackets in it.
    if path.is_dir() {
        globset::escape(&text)
    } else {
        text
    }
}
