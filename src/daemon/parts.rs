//! Builds the daemon's parts, and gives each the others that it uses.

use std::sync::Arc;

use crate::base::home::Home;
use crate::base::supervision::Supervisor;
use crate::call::{Calls, Choices};
use crate::catalog::{Catalog, ConfigFile};
use crate::downstream::RunContext;
use crate::embedding::Embedder;
use crate::launch::LoginShell;
use crate::mcp::Modes;
use crate::platform::Spawner;
use crate::pool::Pool;
use crate::reports::Reports;
use crate::secrets::Vault;
use crate::session::{Sessions, Surroundings};
use crate::stats::History;
use crate::telemetry::metrics::Metrics;
use crate::tools::prompts::OwnPrompts;
use crate::tools::results::Results;
use crate::tools::{self, BuiltIns, Executor, MetaTools, Searcher};

/// Only this folder sees them all.
pub(super) struct Parts {
    pub home: Home,
    pub history: History,
    pub catalog: Catalog,
    pub config_file: ConfigFile,
    pub embedder: Arc<Embedder>,
    pub choices: Arc<Choices>,
    pub metrics: Arc<Metrics>,
    pub sessions: Arc<Sessions>,
    pub tools: Arc<MetaTools>,
    pub modes: Arc<Modes>,
}

impl Parts {
    /// Starts the actors under `actors`, with no servers yet.
    pub async fn start(
        home: &Home,
        spawner: &Spawner,
        actors: &Supervisor,
        config_file: ConfigFile,
    ) -> Result<Self, ractor::SpawnErr> {
        let history = History::start(actors, home);
        let catalog = Catalog::start(actors, home, history.clone(), tools::built_in_definitions);
        let run_context = RunContext {
            home: home.clone(),
            history: history.clone(),
            sink: Arc::new(catalog.clone()),
        };
        let pool = Pool::start(actors, catalog.clone(), run_context).await?;
        let sessions = Sessions::new(Surroundings {
            home: home.clone(),
            catalog: catalog.clone(),
            pool: pool.clone(),
            login_shell: LoginShell::new(spawner.clone()),
            client_rules: Default::default(),
            vault: Vault::secrets(home),
            spawner: spawner.clone(),
        });

        let metrics = Arc::new(Metrics::new());
        let embedder = Arc::new(Embedder::new(home));
        let choices = Arc::new(Choices::new(history.clone(), Arc::clone(&embedder)));
        let calls = Arc::new(Calls::new(
            history.clone(),
            Arc::clone(&choices),
            Arc::clone(&metrics),
        ));
        let reports = Arc::new(Reports::new(
            home, &catalog, &history, &embedder, &sessions, &metrics,
        ));
        let searcher = Arc::new(Searcher::new(
            pool,
            Arc::clone(&embedder),
            Arc::clone(&choices),
            Arc::clone(&metrics),
        ));
        let built_ins = BuiltIns {
            results: Arc::new(Results::new(spawner.clone())),
            spawner: spawner.clone(),
            catalog: catalog.clone(),
            config_file: config_file.clone(),
            reports: Arc::clone(&reports),
        };
        let own_prompts = Arc::new(OwnPrompts {
            searcher: Arc::clone(&searcher),
            reports: Arc::clone(&reports),
        });
        let tools = Arc::new(MetaTools {
            executor: Arc::new(Executor::new(Arc::clone(&calls), built_ins)),
            history: history.clone(),
            calls,
            searcher,
            reports,
        });
        let modes = Arc::new(Modes {
            meta_tools: Arc::clone(&tools),
            own_prompts,
        });
        Ok(Self {
            home: home.clone(),
            history,
            catalog,
            config_file,
            embedder,
            choices,
            metrics,
            sessions,
            tools,
            modes,
        })
    }
}
