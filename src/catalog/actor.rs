//! The catalog actor: publishes a snapshot after each batch of changes.
//!
//! One build runs at a time, on a blocking thread. Changes that arrive meanwhile wait for the
//! next, so a burst of changes costs two builds.
//!
//! If a build panics the actor fails, and those who wait for a change get an error. Its successor
//! starts from the inputs of the last snapshot, so the change that caused the panic is gone.

use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::{oneshot, watch};

use super::builder::Builder;
use super::inputs::Change;
use super::snapshot::Snapshot;
use crate::base::blocking;
use crate::base::tasks::{self, Panicked};

/// Gets the first snapshot that has a change.
type Waiter = oneshot::Sender<Arc<Snapshot>>;

pub(super) enum Message {
    Change(Change, Waiter),
    Built(Result<Snapshot, Panicked>),
}

#[derive(Clone)]
pub(super) struct CatalogActor {
    pub builder: Arc<Builder>,
    pub snapshots: watch::Sender<Arc<Snapshot>>,
}

#[derive(Default)]
pub(super) struct State {
    /// Changes that no build has taken yet.
    queued: Vec<(Change, Waiter)>,
    /// Those who wait for the running build. Empty if none is running.
    building_for: Vec<Waiter>,
}

impl Actor for CatalogActor {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        Ok(State::default())
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Change(change, waiter) => state.queued.push((change, waiter)),
            Message::Built(snapshot) => self.publish(Arc::new(snapshot?), state),
        }
        if state.building_for.is_empty() && !state.queued.is_empty() {
            self.start_build(myself, state);
        }
        Ok(())
    }
}

impl CatalogActor {
    fn start_build(&self, myself: ActorRef<Message>, state: &mut State) {
        let changes: Vec<_>;
        (changes, state.building_for) = state.queued.drain(..).unzip();
        let builder = Arc::clone(&self.builder);
        let previous = Arc::clone(&self.snapshots.borrow());
        let build = blocking(move || {
            let mut inputs = previous.inputs.clone();
            changes.into_iter().for_each(|change| inputs.apply(change));
            builder.build(inputs, &previous)
        });
        tasks::spawn("catalog", async move {
            let _ = myself.cast(Message::Built(tasks::watch("catalog build", build).await));
        });
    }

    fn publish(&self, snapshot: Arc<Snapshot>, state: &mut State) {
        let outdated = self.snapshots.send_replace(Arc::clone(&snapshot));
        // Freeing a large catalog takes a while.
        tasks::spawn("catalog", blocking(move || drop(outdated)));
        for waiter in state.building_for.drain(..) {
            let _ = waiter.send(Arc::clone(&snapshot));
        }
    }
}
