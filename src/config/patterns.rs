//! Lists of globs: over tool names and ids, and over folders.

use std::borrow::Cow;
use std::path::Path;

use globset::{GlobBuilder, GlobSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::files;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Globs {
    patterns: Vec<String>,
    set: GlobSet,
}

impl Globs {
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

    /// The patterns that can match only one name.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.patterns
            .iter()
            .map(String::as_str)
            .filter(|pattern| !pattern.contains(['*', '?', '[', '{', '\\']))
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }
}

fn compile(patterns: &[String], over_folders: bool) -> Result<GlobSet, globset::Error> {
    let globs = patterns.iter().map(|pattern| {
        GlobBuilder::new(pattern)
            .literal_separator(over_folders)
            .case_insensitive(over_folders && cfg!(windows))
            .build()
    });
    GlobSet::new(globs.collect::<Result<Vec<_>, _>>()?)
}

impl TryFrom<Vec<String>> for Globs {
    type Error = globset::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, globset::Error> {
        Ok(Self {
            set: compile(&patterns, false)?,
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

/// The folders in which a server is on offer. A pattern also covers what is below it, and `!` excludes.
#[derive(Debug)]
pub struct Folders {
    /// `None` where there are only exclusions.
    included: Option<GlobSet>,
    excluded: GlobSet,
}

impl Folders {
    pub fn new(patterns: &[String], base: &Path) -> Result<Self, globset::Error> {
        let absolute = |pattern: &str| {
            let pattern = super::variables::with_home(&pattern.replace("${userHome}", "~"));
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
        };
        let excluded: Vec<_> = patterns
            .iter()
            .filter_map(|pattern| pattern.strip_prefix('!'))
            .map(absolute)
            .collect();
        let included: Vec<_> = patterns
            .iter()
            .filter(|it| !it.starts_with('!'))
            .map(|pattern| absolute(pattern))
            .collect();
        let only_exclusions = included.is_empty() && !excluded.is_empty();
        Ok(Self {
            included: (!only_exclusions)
                .then(|| compile(&included, true))
                .transpose()?,
            excluded: compile(&excluded, true)?,
        })
    }

    pub fn contain(&self, workspace: Option<&Path>) -> bool {
        let covered = |set: &GlobSet| {
            workspace
                .into_iter()
                .flat_map(Path::ancestors)
                .any(|folder| set.is_match(folder))
        };
        self.included.as_ref().is_none_or(covered) && !covered(&self.excluded)
    }
}
