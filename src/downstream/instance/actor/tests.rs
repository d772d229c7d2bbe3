use std::path::{Path, PathBuf};

use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::json;

use super::*;
use crate::base::ListingKey;
use crate::config::Config;
use crate::downstream::{Host, Unavailable};
use crate::launch::{Launch, Local, Target};
use crate::platform::Spawner;
use crate::secrets::Secret;
use crate::wire::Introduction;

#[derive(Clone, Copy)]
enum Fault {
    Fails,
    Panics,
}

/// Runs a server that never starts, and notes the time of each try.
struct Broken {
    fault: Fault,
    tries: Mutex<Vec<Instant>>,
}

impl Runner for Broken {
    fn run(self: Arc<Self>, run: Run) -> BoxFuture<'static, ()> {
        async move {
            self.tries.lock().push(Instant::now());
            let reason = match self.fault {
                Fault::Fails => CloseReason::Failed(Cause::quoting("no luck")),
                Fault::Panics => panic!("on purpose"),
            };
            run.instance.mailbox.send(Message::Down(run.number, reason));
        }
        .boxed()
    }

    fn record(&self, _: &str, _: ServerEventKind, _: Cause) {}

    fn note_change(&self) {}
}

async fn idle_instance(fault: Fault) -> (Arc<Instance>, Arc<Broken>) {
    let config = json!({
        "restart": { "maxMs": 3000 },
        "mcpServers": { "s": { "command": "x" } },
    });
    let config = Config::parse(Path::new("config.json"), config.to_string()).unwrap();
    let local = Local {
        command: "x".into(),
        args: Vec::new(),
        env: Default::default(),
        cwd: PathBuf::new(),
        sandbox: None,
    };
    let launch = Launch {
        introduction: Arc::new(Introduction::of_router(Default::default())),
        listing_key: ListingKey::of("s"),
        target: Target::Local(Secret::new(local)),
        roots: None,
        is_shared: false,
        program: PathBuf::new(),
        inherited: Secret::new(Default::default()),
        chosen: Secret::new(Default::default()),
    };
    let runner = Arc::new(Broken {
        fault,
        tries: Mutex::default(),
    });
    let supervisor = Supervisor::root().await.unwrap();
    let blueprint = Blueprint {
        server: Arc::clone(&config.servers["s"]),
        launch,
        host: Host::Here(Spawner::new(Path::new("unused"))),
        is_shared: false,
        made_for: Default::default(),
    };
    (
        start_instance(&supervisor, runner.clone(), blueprint, Vec::new()),
        runner,
    )
}

/// Asks a failing server for a connection every 10 ms, until its circuit opens.
async fn broken_instance() -> (Arc<Instance>, Arc<Broken>) {
    let (instance, runner) = idle_instance(Fault::Fails).await;
    while !matches!(instance.state(), State::Failed { .. }) {
        assert!(instance.connection().await.is_err());
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    (instance, runner)
}

#[tokio::test(start_paused = true)]
async fn waits_double_up_to_the_cap_until_the_circuit_opens() {
    let (_instance, runner) = broken_instance().await;
    let tries = runner.tries.lock();
    let waits = Vec::from_iter(tries.windows(2).map(|pair| (pair[1] - pair[0]).as_millis()));
    assert_eq!(waits.len(), 4);
    for (wait, full) in waits.into_iter().zip([500, 1000, 2000, 3000]) {
        assert!(
            (full * 3 / 4..=full + 1).contains(&wait),
            "{wait} for {full}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_open_circuit_fails_fast_after_one_trial() {
    let (instance, runner) = broken_instance().await;
    tokio::time::sleep(Duration::from_secs(3600)).await;
    for _ in 0..10 {
        let Err(Unavailable::Down { cause, next_try }) = instance.connection().await else {
            panic!("not down")
        };
        assert_eq!(&cause.to_string(), "no luck");
        assert!(next_try >= Duration::from_millis(2250));
    }
    assert_eq!(runner.tries.lock().len(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_the_run_task_ends_as_an_error_and_is_not_tried_again_unasked() {
    let (instance, runner) = idle_instance(Fault::Panics).await;
    let Err(Unavailable::Down { cause, .. }) = instance.connection().await else {
        panic!("not down")
    };
    assert!(cause.to_string().contains("internal error"), "{cause}");
    tokio::time::sleep(Duration::from_secs(3600)).await;
    assert_eq!(runner.tries.lock().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_retired_instance_starts_nothing() {
    let (instance, runner) = idle_instance(Fault::Fails).await;
    Instance::retire_all(vec![(
        Arc::clone(&instance),
        Stop::at_once(CloseReason::Closed),
    )]);
    instance.wake();
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert!(matches!(
        instance.connection().await,
        Err(Unavailable::Retired)
    ));
    assert!(runner.tries.lock().is_empty());
}
