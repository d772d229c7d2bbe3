//! `skill`: writes the skill that teaches agents `search` and `call`, or removes it.

use std::path::PathBuf;

use serde_json::json;

use super::arguments::SkillCommand;
use super::{Invocation, Outcome, output};
use crate::base::files::{self, AtPath};

const SKILL: &str = include_str!("SKILL.md");
/// Most agents read this folder of the user's home.
const COMMON_FOLDER: &str = ".agents";
/// These get the skill too, if their client has made them.
const OWN_FOLDERS: [&str; 3] = [".claude", ".trae", ".trae-cn"];

fn paths() -> Vec<PathBuf> {
    let Some(home) = std::env::home_dir() else {
        return Vec::new();
    };
    let own = OWN_FOLDERS
        .map(|it| home.join(it))
        .into_iter()
        .filter(|it| it.is_dir());
    let folders = std::iter::once(home.join(COMMON_FOLDER)).chain(own);
    folders
        .map(|it| it.join("skills").join("mcp-router").join("SKILL.md"))
        .collect()
}

/// Returns the copies of the skill that exist.
pub fn installed() -> Vec<PathBuf> {
    paths().into_iter().filter(|it| it.is_file()).collect()
}

/// Removes them. One that the user has edited is kept in the backups.
pub fn remove(invocation: &Invocation) -> Outcome<Vec<PathBuf>> {
    let paths = installed();
    for path in &paths {
        if files::read_text(path).is_ok_and(|text| text != SKILL) {
            crate::clients::back_up(&invocation.home, "skill", path)?;
        }
        std::fs::remove_file(path).at(path)?;
        let _ = path.parent().map(std::fs::remove_dir);
    }
    Ok(paths)
}

pub fn run(invocation: &Invocation, command: SkillCommand) -> Outcome {
    let removed = remove(invocation)?;
    let (verb, paths) = match command {
        SkillCommand::Install => {
            let paths = paths();
            paths
                .iter()
                .try_for_each(|path| files::write_durably(path, SKILL.as_bytes()))?;
            ("Wrote", paths)
        }
        SkillCommand::Remove => ("Removed", removed),
    };
    paths
        .iter()
        .for_each(|path| output::say(format!("{verb} {}", path.display())));
    invocation.report_change(&json!({ "files": paths }));
    Ok(())
}
