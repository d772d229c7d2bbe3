//! A supervisor that restarts failed actors, and the handle that outlives those restarts.
//!
//! ractor's default is to stop a supervisor when any child ends. Here a child that stops on
//! request is forgotten, and one that fails or panics is started again after a backoff.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use ractor::{
    Actor, ActorCell, ActorId, ActorProcessingErr, ActorRef, ActorRuntime, Message, MessagingErr,
    SpawnErr, SupervisionEvent,
};
use tokio::time::Instant;

use super::backoff::Backoff;

const RESTARTS: Backoff = Backoff::from_millis(20, 5000);
/// A child that lived this long starts its backoff afresh.
const STABLE: Duration = Duration::from_secs(60);

/// The address of an actor, which stays valid across its restarts.
pub struct Mailbox<M>(Arc<Mutex<Address<M>>>);

struct Address<M> {
    actor: Option<ActorRef<M>>,
    /// Messages sent between a failure and the restart.
    undelivered: Vec<M>,
}

impl<M> Clone for Mailbox<M> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<M> Default for Mailbox<M> {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Address {
            actor: None,
            undelivered: Vec::new(),
        })))
    }
}

impl<M: Message> Mailbox<M> {
    /// Sends a message, or keeps it for the restart if the actor has failed.
    ///
    /// Messages that an actor had received but not handled when it failed are dropped.
    pub fn send(&self, message: M) {
        let mut address = self.0.lock();
        let returned = match &address.actor {
            None => message,
            Some(actor) => match actor.cast(message) {
                Err(MessagingErr::SendErr(message)) => message,
                _ => return,
            },
        };
        address.undelivered.push(returned);
    }

    fn attach(&self, actor: ActorRef<M>) {
        let mut address = self.0.lock();
        for message in address.undelivered.drain(..) {
            let _ = actor.cast(message);
        }
        address.actor = Some(actor);
    }
}

struct Child {
    name: String,
    start: Box<dyn Fn(ActorCell) -> Result<ActorId, SpawnErr> + Send + Sync>,
    failures: u32,
    started: Instant,
}

enum Order {
    Watch(ActorId, Child),
    Forget(ActorId),
    Failed(ActorId, String),
    Restart(Child),
}

#[derive(Clone)]
pub struct Supervisor(ActorRef<Order>);

impl Supervisor {
    /// Starts a supervisor that has none above it.
    pub async fn root() -> Result<Self, SpawnErr> {
        Ok(Self(Actor::spawn(None, SupervisorActor, ()).await?.0))
    }

    /// Starts a supervisor under this one, for children that come and go.
    pub async fn branch(&self) -> Result<Self, SpawnErr> {
        Ok(Self(
            Actor::spawn_linked(None, SupervisorActor, (), self.0.get_cell())
                .await?
                .0,
        ))
    }

    /// Starts `actor`. `mailbox` takes messages as soon as this returns.
    pub fn supervise<A>(&self, name: &str, mailbox: &Mailbox<A::Msg>, actor: A)
    where
        A: Actor<Arguments = ()> + Clone,
    {
        let mailbox = mailbox.clone();
        let start = move |supervisor| {
            let (address, _) =
                ActorRuntime::spawn_linked_instant(None, actor.clone(), (), supervisor)?;
            let id = address.get_id();
            mailbox.attach(address);
            Ok(id)
        };
        let child = Child {
            name: name.to_owned(),
            start: Box::new(start),
            failures: 0,
            started: Instant::now(),
        };
        start_child(&self.0, child);
    }

    /// Kills the whole tree below.
    pub async fn stop(&self) {
        let _ = self
            .0
            .stop_and_wait(None, Some(Duration::from_secs(1)))
            .await;
    }
}

fn start_child(supervisor: &ActorRef<Order>, mut child: Child) {
    child.started = Instant::now();
    match (child.start)(supervisor.get_cell()) {
        Ok(id) => {
            let _ = supervisor.cast(Order::Watch(id, child));
        }
        Err(error) => tracing::error!(actor = child.name, %error, "cannot start an actor"),
    }
}

struct SupervisorActor;

impl Actor for SupervisorActor {
    type Msg = Order;
    type State = HashMap<ActorId, Child>;
    type Arguments = ();

    async fn pre_start(
        &self,
        _: ActorRef<Order>,
        (): (),
    ) -> Result<Self::State, ActorProcessingErr> {
        Ok(HashMap::new())
    }

    async fn handle(
        &self,
        myself: ActorRef<Order>,
        order: Order,
        children: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        match order {
            Order::Watch(id, child) => {
                children.insert(id, child);
            }
            Order::Forget(id) => {
                children.remove(&id);
            }
            Order::Failed(id, error) => {
                let Some(mut child) = children.remove(&id) else {
                    return Ok(());
                };
                tracing::error!(
                    actor = child.name,
                    error,
                    "an actor failed, and will be restarted"
                );
                child.failures = if child.started.elapsed() > STABLE {
                    1
                } else {
                    child.failures + 1
                };
                myself.send_after(RESTARTS.delay(child.failures), || Order::Restart(child));
            }
            Order::Restart(child) => start_child(&myself, child),
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Order>,
        event: SupervisionEvent,
        _: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        // Events overtake messages, so they go through the mailbox. There they come after the
        // `Watch` of the child that they are about.
        match event {
            SupervisionEvent::ActorTerminated(cell, ..) => {
                myself.cast(Order::Forget(cell.get_id()))?
            }
            SupervisionEvent::ActorFailed(cell, error) => {
                myself.cast(Order::Failed(cell.get_id(), error.to_string()))?
            }
            _ => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[derive(Clone)]
    struct Counter;

    impl Actor for Counter {
        /// `None` makes it panic.
        type Msg = Option<oneshot::Sender<u32>>;
        type State = u32;
        type Arguments = ();

        async fn pre_start(
            &self,
            _: ActorRef<Self::Msg>,
            (): (),
        ) -> Result<u32, ActorProcessingErr> {
            Ok(0)
        }

        async fn handle(
            &self,
            _: ActorRef<Self::Msg>,
            reply: Self::Msg,
            count: &mut u32,
        ) -> Result<(), ActorProcessingErr> {
            *count += 1;
            reply.expect("asked to panic").send(*count).unwrap();
            Ok(())
        }
    }

    async fn count(mailbox: &Mailbox<Option<oneshot::Sender<u32>>>) -> u32 {
        let (reply, answer) = oneshot::channel();
        mailbox.send(Some(reply));
        answer.await.unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_panic_restarts_that_actor_behind_the_same_mailbox_and_spares_its_sibling() {
        let supervisor = Supervisor::root().await.unwrap();
        let (unlucky, sibling) = (Mailbox::default(), Mailbox::default());
        supervisor.supervise("unlucky", &unlucky, Counter);
        supervisor.supervise("sibling", &sibling, Counter);
        for round in 1..=3 {
            unlucky.send(None);
            tokio::time::sleep(Duration::from_secs(1)).await;
            assert_eq!((count(&unlucky).await, count(&sibling).await), (1, round));
        }
        supervisor.stop().await;
    }
}
