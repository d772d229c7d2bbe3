//! Follows one of a server's resources for a session.

use std::sync::Arc;
use std::time::Duration;

use crate::base::cause;
use crate::base::tasks::{self, OwnedTask};
use crate::downstream::{Connection, Lease, ResourceSink, ResourceWatch};
use crate::session::{Failure, Outage, Route, Session};

const RESUBSCRIBE_PAUSE: Duration = Duration::from_secs(1);

/// Keeps a resource's updates coming, across restarts of its server, until it is dropped.
pub struct Subscription {
    _task: OwnedTask,
}

/// Subscribes to the resource that `server` knows as `uri`.
pub async fn subscribe(
    session: &Arc<Session>,
    server: &str,
    uri: &str,
    sink: ResourceSink,
) -> Result<Subscription, Failure> {
    let subscriber = Subscriber {
        session: Arc::clone(session),
        server: server.to_owned(),
        uri: uri.to_owned(),
        sink,
    };
    let first = subscriber.subscribe().await?;
    let task = tasks::spawn_owned("subscription", subscriber.keep_subscribed(first));
    Ok(Subscription { _task: task })
}

struct Subscriber {
    session: Arc<Session>,
    server: String,
    uri: String,
    sink: ResourceSink,
}

/// A subscription on one connection.
struct Subscribed {
    connection: Arc<Connection>,
    _watch: ResourceWatch,
    _hold: Lease,
}

impl Subscriber {
    async fn subscribe(&self) -> Result<Subscribed, Failure> {
        let name = &self.server;
        let (route, _lease) = self.session.route(name).await?;
        let Route {
            server,
            connection,
            instance,
            ..
        } = &*route;
        let hold = instance.hold();
        let following = connection.follow(&self.uri, Arc::clone(&self.sink));
        let watch = tokio::time::timeout(server.timeouts.call, following)
            .await
            .map_err(|_| {
                Failure::unavailable(
                    name,
                    Outage::Other(cause!("it did not answer the subscription")),
                )
            })?
            .map_err(|error| Failure::of_call(name, error))?;
        Ok(Subscribed {
            connection: Arc::clone(connection),
            _watch: watch,
            _hold: hold,
        })
    }

    /// Subscribes again each time that the connection ends.
    async fn keep_subscribed(self, first: Subscribed) {
        let mut current = Some(first);
        for round in 0u32.. {
            match current.take() {
                Some(subscribed) => subscribed.connection.ended().await,
                None => tokio::time::sleep(RESUBSCRIBE_PAUSE * round.min(30)).await,
            }
            current = self.subscribe().await.ok();
        }
    }
}
