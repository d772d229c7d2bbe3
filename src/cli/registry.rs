//! `registry`: finds servers in the MCP registry.

use indicatif::{ProgressBar, ProgressFinish};
use serde_json::json;

use super::arguments::RegistrySearch;
use super::output::{self, BOLD, DOUBTFUL, FAINT, PLAIN};
use super::{CliError, Invocation, Outcome, trial};
use crate::base::{limits, text};
use crate::config::{Config, credentials};
use crate::registry::{Api, Catalog, Status, Summary};
use crate::search::Synonyms;

/// Makes a client for the config's registry.
pub fn api(invocation: &Invocation, config: &Config) -> Outcome<Api> {
    Ok(Api::new(&url(invocation, config)?, &invocation.network()?)?)
}

fn url(invocation: &Invocation, config: &Config) -> Outcome<String> {
    let url = invocation
        .variable_sources()?
        .expand(&config.settings.registry.url, config.folder())
        .map_err(|error| CliError::Usage(format!("registry.url: {error}")))?;
    credentials::conceal_in_url(&url);
    Ok(url)
}

pub fn search(invocation: &Invocation, request: RegistrySearch) -> Outcome {
    let query = request.query.join(" ");
    if query.chars().count() > limits::QUERY_CHARS {
        let limit = limits::QUERY_CHARS;
        return Err(CliError::Usage(format!(
            "the query is longer than {limit} characters"
        )));
    }
    let config = invocation.config()?;
    let catalog = catalog(invocation, &config, request.refresh)?;
    let synonyms = Synonyms::new(&config.settings.search.synonyms);
    let found = catalog.search(
        &query,
        &synonyms,
        request.limit.clamp(1, limits::SEARCH_RESULTS),
    );
    invocation.print(&json!({ "servers": found }), || {
        found.iter().for_each(|server| show(server));
        output::say(if found.is_empty() {
            "No server matches. Try other words, in English."
        } else {
            "\nTo install one: mcp-router add NAME --from FULL_NAME"
        });
    });
    Ok(())
}

/// Returns the local copy, refreshed if it is old. An old copy will do if the registry fails.
pub fn catalog(invocation: &Invocation, config: &Config, must_refresh: bool) -> Outcome<Catalog> {
    invocation.home.create()?;
    let mut catalog = Catalog::load(&invocation.home, &url(invocation, config)?)?;
    if catalog.is_fresh() && !must_refresh {
        return Ok(catalog);
    }
    let api = api(invocation, config)?;
    let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    let show_progress =
        |count| spinner.set_message(format!("reading the registry: {count} servers"));
    show_progress(0);
    let outcome = trial::block_on(catalog.refresh(&api, show_progress))?;
    drop(spinner);
    match (outcome, catalog.refreshed) {
        (Ok(()), _) => {}
        (Err(error), Some(time)) => {
            output::complain(
                "warning",
                format!("{error}. These results are from {time:.0}"),
            );
        }
        (Err(error), None) => return Err(error.into()),
    }
    Ok(catalog)
}

fn show(server: &Summary) {
    let facts = format!("{}  {}", server.version, server.sources.join(", "));
    let remark = if server.status == Status::Deprecated {
        "  deprecated"
    } else {
        ""
    };
    output::say_styled(&[
        (BOLD, &text::one_line(&server.name, 200)),
        (FAINT, &format!("  {}", text::one_line(&facts, 100))),
        (DOUBTFUL, remark),
    ]);
    output::say_styled(&[(
        PLAIN,
        &format!("  {}", text::one_line(&server.description, 200)),
    )]);
}
