//! Expands the entry of a local server, and finds its program.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::confinement::Confinement;
use super::error::LaunchError;
use super::target::Local;
use super::variables::VariableSources;
use super::{env_file, folder};
use crate::base::files::{self};
use crate::base::{Env, env_name};
use crate::config::{Server, ServerEntry, credentials};

/// Takes a wrapped server's words as they are, since its client has expanded them.
pub(super) fn as_given(words: &[String], cwd: PathBuf, sandbox: Option<Confinement>) -> Local {
    credentials::conceal_args(words);
    let mut words = words.iter().cloned();
    Local {
        command: words.next().unwrap_or_default(),
        args: words.collect(),
        env: Env::new(),
        cwd,
        sandbox,
    }
}

/// Expands the entry of a local server, and checks that the folder it runs in exists.
pub(super) fn resolve_local(
    server: &Server,
    sources: &VariableSources,
    default_folder: PathBuf,
    sandbox: Option<Confinement>,
) -> Result<Local, LaunchError> {
    let entry = &server.entry;
    let checkout = folder::Checkout::of(server, sources);
    let expand_plainly = |template: &str| sources.expand(template, &server.folder);
    let expand = |template: &str| expand_plainly(template).map(|word| checkout.own(word));
    let mut env = Env::new();
    if let Some(path) = &entry.env_file {
        let path = server
            .folder
            .join(checkout.own_if_present(expand_plainly(path)?));
        env.extend(read_env_file(&path, sources)?);
    }
    for (name, value) in &entry.env {
        let value = expand(value)?;
        credentials::conceal_named(name, &value);
        env.insert(env_name(name), value);
    }

    let cwd = match &entry.cwd {
        Some(cwd) => server.folder.join(expand(cwd)?),
        None => default_folder,
    };
    if !cwd.is_dir() {
        return Err(LaunchError::NoFolder(cwd));
    }

    let command = checkout.own_if_present(expand_plainly(
        entry.command.as_deref().unwrap_or_default(),
    )?);
    let for_args = with_own_variables(sources, entry, &env);
    let mut args = Vec::new();
    for argument in &entry.args {
        args.push(checkout.own(for_args.expand(argument, &server.folder)?));
    }
    credentials::conceal_args(&args);
    folder::anchor_data(server, &mut args, &mut env, &sources.router_home);
    Ok(Local {
        command: command.trim().to_owned(),
        args,
        env,
        cwd,
        sandbox,
    })
}

/// Lets arguments name the variables of their own entry, where the window has none of that name.
fn with_own_variables(
    sources: &VariableSources,
    entry: &ServerEntry,
    env: &Env,
) -> VariableSources {
    // mcp-remote expands such a reference itself, which keeps a token off the command line.
    let expands_them = entry
        .command
        .iter()
        .chain(&entry.args)
        .any(|it| it.contains("mcp-remote"));
    let mut sources = sources.clone();
    for (name, value) in env {
        if sources.variable(name).is_none() {
            let value = if expands_them {
                format!("${{{name}}}")
            } else {
                value.clone()
            };
            Arc::make_mut(&mut sources.window).insert(name.clone(), value);
        }
    }
    sources
}

/// Reads an `envFile` and expands its values. A line may use the variables of earlier ones.
fn read_env_file(path: &Path, sources: &VariableSources) -> Result<Env, LaunchError> {
    sources.check_not_writable(path)?;
    let text = files::read_text(path)?;
    let assignments = env_file::parse(&text).map_err(|line| LaunchError::EnvFileSyntax {
        path: path.into(),
        line,
    })?;
    let folder = path.parent().unwrap_or(path);
    let mut sources = sources.clone();
    let mut env = Env::new();
    for assignment in assignments {
        let name = env_name(assignment.name);
        let value = if assignment.is_literal {
            assignment.value
        } else {
            sources.expand(&assignment.value, folder)?
        };
        credentials::conceal_named(assignment.name, &value);
        Arc::make_mut(&mut sources.window).insert(name.clone(), value.clone());
        env.insert(name, value);
    }
    Ok(env)
}

/// Finds the file to run: on the server's `PATH`, or relative to `folder` or to its `cwd`.
///
/// Some editors take a whole command line in `command`. Its further words then go to the front of
/// `local.args`.
pub(super) fn find_program(
    local: &mut Local,
    inherited: &Env,
    folder: &Path,
) -> Result<PathBuf, LaunchError> {
    let path = local.env.get("PATH").or(inherited.get("PATH"));
    let path = path.cloned().unwrap_or_default();
    let find = |command: &str| {
        which::which_in(command, Some(&path), folder)
            .or_else(|_| which::which_in(command, Some(&path), &local.cwd))
    };
    if let Ok(program) = find(&local.command) {
        return Ok(program);
    }
    let words = split_command_line(&local.command);
    if let Some((first, rest)) = words.split_first()
        && let Ok(program) = find(first)
    {
        local.args = [rest, &local.args].concat();
        return Ok(program);
    }
    if local.command.contains(['/', '\\']) {
        return Err(LaunchError::NotExecutable(folder.join(&local.command)));
    }
    Err(LaunchError::NoCommand {
        command: local.command.clone(),
        path,
    })
}

/// Splits a line into words as a shell would. A line with an open quote has none.
fn split_command_line(line: &str) -> Vec<String> {
    let words = if cfg!(windows) {
        // A backslash separates folders there, and escapes nothing.
        // A path has no NUL, so that stands in for it.
        let restore = |word: &String| word.replace('\0', "\\");
        let words = shlex::split(&line.replace('\\', "\0"));
        words.map(|words| words.iter().map(restore).collect())
    } else {
        shlex::split(line)
    };
    words.unwrap_or_default()
}

#[cfg(all(test, windows))]
mod tests {
    #[test]
    fn a_command_line_keeps_its_backslashes() {
        let words = super::split_command_line(r#"node C:\a\b.js "D:\my files\\" \d+"#);
        assert_eq!(words, ["node", r"C:\a\b.js", r"D:\my files\\", r"\d+"]);
    }
}
