use std::path::{Path, PathBuf};

use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::json;

use super::*;
use crate::config::Config;
use crate::downstream::Unavailable;
use crate::launch::{Local, Target};
use crate::secrets::Secret;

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
                Fault::Fails => CloseReason::Failed("no luck".into()),
                Fault::Panics => panic!("on purpose"),
            };
            run.instance.mailbox.send(Message::Down(run.number, reason));
        }
        .boxed()
    }

    fn record(&self, _: &str, _: ServerEventKind, _: &str) {}
}

async fn idle_instance(start: &str, fault: Fault) -> (Arc<Instance>, Arc<Broken>) {
    let config = json!({
        "restart": { "maxMs": 3000 },
        "mcpServers": { "s": { "command": "x", "start": start } },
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
        client_features: Default::default(),
        target: Target::Local(Secret::new(local)),
        roots: None,
        program: PathBuf::new(),
        inherited: Secret::new(Default::default()),
        decisive: Secret::new(Default::default()),
    };
    let runner = Arc::new(Broken {
        fault,
        tries: Mutex::default(),
    });
    let supervisor = Supervisor::root().await.unwrap();
    let server = &config.servers["s"];
    let instance = start_instance(
        &supervisor,
        runner.clone(),
        TaskTracker::new(),
        server,
        launch,
    );
    (instance, runner)
}

/// Wakes a failing server, and lets `seconds` pass.
async fn failing_for(seconds: u64, start: &str) -> (Arc<Instance>, Arc<Broken>) {
    let (instance, runner) = idle_instance(start, Fault::Fails).await;
    instance.wake().await;
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    (instance, runner)
}

#[tokio::test(start_paused = true)]
async fn waits_double_up_to_the_cap_until_the_circuit_opens() {
    let (instance, runner) = failing_for(3600, "lazy").await;
    let tries = runner.tries.lock();
    let waits = Vec::from_iter(tries.windows(2).map(|pair| (pair[1] - pair[0]).as_millis()));
    assert_eq!(waits.len(), 4);
    for (wait, full) in waits.into_iter().zip([500, 1000, 2000, 3000]) {
        assert!(
            (full * 3 / 4..=full + 1).contains(&wait),
            "{wait} for {full}"
        );
    }
    assert!(matches!(instance.state(), State::Failed { .. }));
}

#[tokio::test(start_paused = true)]
async fn an_open_circuit_fails_fast_after_one_trial() {
    let (instance, runner) = failing_for(3600, "lazy").await;
    for _ in 0..10 {
        let Err(Unavailable::Down { cause, next_try }) = instance.connection().await else {
            panic!("not down")
        };
        assert_eq!(&*cause, "no luck");
        assert!(next_try >= Duration::from_millis(2250));
    }
    assert_eq!(runner.tries.lock().len(), 6);
}

#[tokio::test(start_paused = true)]
async fn an_eager_server_keeps_being_tried() {
    let (_instance, runner) = failing_for(300, "eager").await;
    assert!((100..140).contains(&runner.tries.lock().len()));
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_the_run_task_ends_as_an_error_and_a_restart() {
    let (instance, runner) = idle_instance("lazy", Fault::Panics).await;
    let Err(Unavailable::Down { cause, .. }) = instance.connection().await else {
        panic!("not down")
    };
    assert!(cause.contains("internal error"), "{cause}");
    tokio::time::sleep(Duration::from_millis(600)).await;
    assert_eq!(runner.tries.lock().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_retired_instance_starts_nothing() {
    let (instance, runner) = idle_instance("eager", Fault::Fails).await;
    instance.retire(Duration::ZERO);
    tokio::time::sleep(Duration::from_secs(1)).await;
    instance.wake().await;
    assert!(matches!(
        instance.connection().await,
        Err(Unavailable::Retired)
    ));
    assert!(runner.tries.lock().is_empty());
}
