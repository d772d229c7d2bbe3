//! The routes that only a signed-in dashboard may use: its actions, and the reads that can show a
//! call's arguments. They belong to the page, and are no part of the API.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::ApiError;
use super::state::{AppState, Backend};
use crate::base::time::parse_time;
use crate::base::{self, DefinitionDigest, blocking, cause};
use crate::call::Answer;
use crate::clients::{self, Locations};
use crate::reports::log::LogReader;
use crate::session::Failure;
use crate::stats::{Activity, ActivityFilter, Outcome};

/// Starts the path of each of these routes.
pub const PREFIX: &str = "/api/dashboard/";
const LOG_LINES: usize = 200;
const MAX_ACTIVITY: u32 = 1000;

type Reply<T> = Result<Json<T>, ApiError>;
type App = State<Arc<AppState>>;

/// All that the dashboard can do. None adds a server or runs a tool.
#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Action {
    Restart {
        server: String,
    },
    /// `target` is the number of an instance.
    Kill {
        target: String,
    },
    /// `target` is a server, or `SERVER::TOOL`.
    Switch {
        target: String,
        on: bool,
    },
    ApproveChange {
        digest: DefinitionDigest,
    },
    AnswerCall {
        id: String,
        answer: Answer,
    },
    SignIn {
        server: String,
    },
}

#[derive(Deserialize)]
struct OfServer {
    server: String,
}

#[derive(Deserialize)]
struct ActivityQuery {
    since: String,
    limit: u32,
    server: Option<String>,
    client: Option<String>,
    outcome: Option<String>,
}

pub fn routes() -> axum::Router<Arc<AppState>> {
    let path = |name: &str| format!("{PREFIX}{name}");
    axum::Router::new()
        .route(&path("action"), post(act))
        .route(&path("pending"), get(pending))
        .route(&path("changes"), get(changes))
        .route(&path("activity"), get(activity))
        .route(&path("findings"), get(findings))
        .route(&path("log"), get(log))
}

async fn act(State(state): App, Json(action): Json<Action>) -> Reply<Value> {
    let Backend {
        home,
        catalog,
        config_file,
        sessions,
        tools,
        ..
    } = &state.backend;
    match action {
        Action::Restart { server } => {
            sessions
                .restart(Some(&sessions.using(&server)), &server)
                .await?
        }
        Action::Kill { target } => sessions.kill(&target).await?,
        Action::Switch { target, on } => {
            config_file
                .edit(move |draft| draft.switch(&target, on))
                .await
                .map_err(Failure::from)?;
        }
        Action::ApproveChange { digest } => {
            let approved = catalog.approve(&[digest]).await;
            if approved.map_err(Failure::from)? == 0 {
                let reason = cause!("The tool has changed again, or has been approved already.");
                return Err(
                    ApiError::new(StatusCode::CONFLICT, reason.to_string()).with_cause(reason)
                );
            }
        }
        Action::AnswerCall { id, answer } => {
            tools.calls.pending.answer(&id, answer)?;
        }
        Action::SignIn { server } => {
            let page = state.sign_ins.begin(home, sessions, &server).await?;
            return Ok(Json(json!(page)));
        }
    }
    Ok(Json(json!({})))
}

async fn pending(State(state): App) -> Json<Value> {
    Json(json!(state.backend.tools.calls.pending.unanswered()))
}

async fn changes(State(state): App) -> Reply<Value> {
    let changes = state.backend.catalog.changes().await;
    Ok(Json(json!(changes.map_err(Failure::from)?)))
}

async fn activity(State(state): App, Query(query): Query<ActivityQuery>) -> Reply<Vec<Activity>> {
    let since = parse_time(&query.since, &jiff::tz::TimeZone::UTC).map_err(Failure::invalid)?;
    let outcomes = match &query.outcome {
        Some(name) => Outcome::all_named(name).map_err(Failure::invalid)?,
        None => Vec::new(),
    };
    let filter = ActivityFilter {
        since: Some(since.as_millisecond()),
        server: query.server,
        client: query.client,
        outcomes,
        limit: query.limit.min(MAX_ACTIVITY),
        ..ActivityFilter::default()
    };
    let entries = state.backend.tools.history.activity(filter).await;
    Ok(Json(entries.map_err(Failure::from)?))
}

/// Lists what `doctor` finds in the user's own files, and in those of the projects that are open.
async fn findings(State(state): App) -> Json<Vec<Value>> {
    let Backend {
        home,
        catalog,
        sessions,
        ..
    } = &state.backend;
    let (home, config) = (home.clone(), catalog.config());
    let projects = sessions
        .clients()
        .into_iter()
        .filter_map(|it| it.origin().workspace.clone());
    let projects = std::collections::BTreeSet::from_iter(projects);
    let audit = move || {
        let locations = Locations::new(
            base::current_env(),
            projects.into_iter().map(Into::into).collect(),
        );
        let mut rows = Vec::new();
        for survey in clients::survey_all(&home, &locations) {
            let row = |it: clients::Finding| json!({ "client": survey.client.name, "cause": it.cause(), "remedy": it.remedy() });
            rows.extend(survey.audit(&config).into_iter().map(row));
        }
        rows
    };
    Json(blocking(audit).await)
}

async fn log(State(state): App, Query(query): Query<OfServer>) -> Json<Vec<base::Json>> {
    let home = state.backend.home.clone();
    Json(blocking(move || LogReader::new(&home, Some(query.server)).read_last(LOG_LINES)).await)
}
