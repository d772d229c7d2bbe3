//! Gives a session its route to a server, and tells it when the server's state has been lost.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::Instant;

use super::failure::{Failure, Outage, contention};
use super::handle::Session;
use super::slot::{Called, Route};
use crate::base::offload;
use crate::config::Server;
use crate::downstream::{CloseReason, Connection, Instance, Lease, Unavailable};
use crate::stats::Origin;

/// How often a route is sought again after a reload or new roots have replaced its instance.
const ATTEMPTS: u32 = 5;
const PAUSE: Duration = Duration::from_millis(10);

impl Session {
    /// Returns its route to a server, starting the server if need be. The lease counts as a call.
    pub async fn route(&self, server: &str) -> Result<(Arc<Route>, Lease), Failure> {
        let (snapshot, context) = (self.around.catalog.snapshot(), self.context());
        let cached = self.read_slot(server, |slot| slot.route.clone());
        match cached.filter(|route| route.is_current(&snapshot, &context)) {
            Some(route) => match route.instance.lease_for_call() {
                Ok(lease) => Ok((route, lease)),
                Err(cause) => Err(Failure::unavailable(server, cause.into())),
            },
            // Boxed, so that every call's future need not have room for it.
            None => Box::pin(self.new_route(server)).await,
        }
    }

    async fn new_route(&self, name: &str) -> Result<(Arc<Route>, Lease), Failure> {
        let mut tries = 0;
        loop {
            tries += 1;
            match self.try_route(name).await {
                Err(Failure::Unavailable {
                    cause: Outage::Instance(Unavailable::Retired),
                    ..
                }) if tries < ATTEMPTS => {
                    tokio::time::sleep(PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn try_route(&self, name: &str) -> Result<(Arc<Route>, Lease), Failure> {
        let unavailable = |cause: Unavailable| Failure::unavailable(name, cause.into());
        let view = self.view().await;
        let server = Arc::clone(view.runnable_server(name)?);
        let context = view.context;
        drop(view.snapshot);
        let instance = self.instance_for_call(&server, &context).await?;
        let lease = instance.lease_for_call().map_err(unavailable)?;
        let connection = match instance.connection().await {
            Ok(connection) => connection,
            Err(cause @ Unavailable::Down { .. })
                if let Some(holder) = self.holder_of(&instance) =>
            {
                return Err(Failure::unavailable(
                    name,
                    Outage::Other(cause.cause().then(contention(&holder))),
                ));
            }
            Err(cause) => return Err(unavailable(cause)),
        };
        if let Some(level) = self.server_log_level.load_full() {
            connection.set_log_level(&level).await;
        }

        // The rules may have changed while the server was starting.
        let listing = connection
            .listing
            .load_full()
            .ok_or(unavailable(Unavailable::Retired))?;
        if !self
            .view_now()
            .group(name)
            .is_some_and(|it| it.is_made_from(&listing))
        {
            offload::if_large(listing.summary().bytes).await;
        }
        let view = self.view_now();
        let now = view.runnable_server(name)?;
        if now.launch_digest != server.launch_digest || !view.context.launches_like(&context) {
            return Err(unavailable(Unavailable::Retired));
        }
        let route = Arc::new(Route {
            queue: self.around.pool.queue_of(now),
            server: Arc::clone(now),
            tools: view.tools_of(now, &listing),
            instance,
            connection,
            listing,
            snapshot: Arc::downgrade(&view.snapshot),
            context: view.context,
        });
        self.change_slot(name, |slot| slot.route = Some(Arc::clone(&route)));
        Ok((route, lease))
    }

    /// Names another window whose copy of a local server runs, if this one's has never started.
    pub(super) fn holder_of(&self, failed: &Instance) -> Option<String> {
        let server = failed.server.load();
        let others = self.around.pool.instances_of(&server.name);
        let running = others.iter().find(|it| it.process_id().is_some())?;
        let Origin { client, workspace } = &running.made_for;
        let parts = Vec::from_iter(client.iter().chain(workspace).map(String::as_str));
        (failed.status().failed_starts > 0).then(|| parts.join(" in "))
    }

    /// Returns the connection of its instance of a server, if that is running.
    pub fn open_connection(&self, server: &str) -> Option<Arc<Connection>> {
        self.read_slot(server, |slot| slot.instance.as_ref()?.open_connection())
    }

    /// Notes that a tool call which `began` then is about to take this route.
    ///
    /// It fails if the window has called an earlier run of the server, and had not been told of
    /// its end when the call began.
    pub async fn note_call(&self, route: &Route, began: Instant) -> Result<(), Failure> {
        let Route {
            server, connection, ..
        } = route;
        let lost = |cause| Failure::StateLost {
            server: server.name.clone(),
            cause,
        };
        let is_first = self.change_slot(&server.name, |slot| {
            if let Some(called) = slot.called.as_mut().filter(|it| it.run == connection.run) {
                called
                    .connection
                    .get_or_insert_with(|| Arc::clone(connection));
                return Ok(false);
            }
            if let Some(cause) = slot.called.take().and_then(loss_of) {
                slot.told_at = Some(Instant::now());
                return Err(lost(cause));
            }
            if slot.told_at.is_some_and(|at| began < at) {
                return Err(lost("it ended while this call waited".to_owned()));
            }
            Ok(true)
        })?;
        if is_first && route.can_keep_state() {
            if let Some(keeper) = &self.keeper {
                keeper.note_called(&server.name, connection.run).await;
            }
            let called = Called {
                run: connection.run,
                connection: Some(Arc::clone(connection)),
                hold: self.holds(server).then(|| route.instance.hold()),
            };
            self.change_slot(&server.name, |slot| slot.called = Some(called));
        }
        Ok(())
    }

    /// Whether a server that it has called keeps running for it. A terminal may stay open for
    /// weeks, so it does not hold a server that is shared.
    fn holds(&self, server: &Server) -> bool {
        self.is_client() || !server.is_shared()
    }

    /// Notes that a call has failed on this route. Returns true if the run has ended with the
    /// window's state, which the caller must then tell it.
    pub fn tell_of_loss(&self, route: &Route) -> bool {
        let connection = &route.connection;
        let is_lost = !connection.is_open() && route.can_keep_state();
        if is_lost {
            self.change_slot(&route.server.name, |slot| {
                if slot.called.take_if(|it| it.run == connection.run).is_some() {
                    slot.told_at = Some(Instant::now());
                }
            });
        }
        is_lost
    }

    /// Whether it has called a server, and has not been told that the state is lost.
    pub(super) fn has_called(&self) -> bool {
        self.slots.lock().values().any(|slot| slot.called.is_some())
    }

    /// Whether a running server may hold its state.
    pub(super) fn has_state(&self) -> bool {
        let is_running = |it: &Called| {
            it.hold.is_some() && it.connection.as_ref().is_some_and(|it| it.is_open())
        };
        self.slots
            .lock()
            .values()
            .any(|slot| slot.called.as_ref().is_some_and(is_running))
    }
}

/// Says how a run that the window had called came to its end, unless nothing was lost with it.
fn loss_of(called: Called) -> Option<String> {
    let Some(connection) = called.connection else {
        return Some("it ended while the router was restarting".to_owned());
    };
    match connection.close_reason.get() {
        _ if !connection.was_called.load(Ordering::Relaxed) => None,
        // A remote server forgets sessions as a matter of course, and clients then start a new one.
        Some(CloseReason::Expired) => None,
        Some(CloseReason::Idle) if called.hold.is_none() => None,
        Some(reason) => Some(reason.to_string()),
        None => Some("this window's folder or variables have changed".to_owned()),
    }
}
