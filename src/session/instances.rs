//! Gets a session's instances from the pool.

use std::sync::Arc;

use super::context::Context;
use super::failure::{Failure, Outage};
use super::handle::{Session, SessionKind};
use super::slot::{Purpose, begin_resolution};
use crate::config::Server;
use crate::downstream::{Blueprint, Host, Instance, Unavailable};
use crate::launch::Launch;
use crate::pool::{Need, Quota, Wish};
use crate::stats::Origin;

impl Session {
    /// Returns the instance that a call is to use. It may not have started yet.
    pub(super) async fn instance_for_call(
        &self,
        server: &Arc<Server>,
        context: &Arc<Context>,
    ) -> Result<Arc<Instance>, Failure> {
        let name = &server.name;
        let unavailable = |cause: Unavailable| Failure::unavailable(name, cause.into());
        let running = self.change_slot(name, |slot| {
            let known = slot
                .resolution_of(server)
                .filter(|it| it.context.launches_like(context));
            let Some(known) = known else {
                begin_resolution(slot, server, context, Purpose::Call);
                return None;
            };
            slot.instance_of(server)
                .filter(|it| known.outcome.is_some() && it.is_live())
                .cloned()
        });
        if let Some(running) = running {
            return self
                .ask_pool(server, context, running.launch(), Need::Call)
                .await
                .map_err(unavailable);
        }
        // As a client would, read its variables, files and secrets at the time of the start.
        let launch = match self
            .around
            .login_shell
            .resolve(server, self.sources_in(context))
            .await
        {
            Ok(launch) => launch,
            Err(error) => {
                self.note_outcome(server, context, Err(&error), None);
                let with_state =
                    self.read_slot(name, |slot| slot.instance_with_state(server).cloned());
                let outage = Outage::Other(error.cause());
                return with_state.ok_or(Failure::unavailable(name, outage));
            }
        };
        let key = launch.listing_key.clone();
        self.around
            .catalog
            .load_listings(vec![(Arc::clone(server), key.clone())])
            .await;
        let instance = self.ask_pool(server, context, launch, Need::Call).await;
        self.note_outcome(server, context, Ok(key), None);
        instance.map_err(unavailable)
    }

    /// Gets the instance for a launch into the slot, unless the one there may have state.
    pub(super) async fn ask_pool(
        &self,
        server: &Arc<Server>,
        context: &Context,
        mut launch: Launch,
        need: Need,
    ) -> Result<Arc<Instance>, Unavailable> {
        let _turn = self.asking_pool.lock().await;
        if self.ended.is_cancelled() || !self.context().launches_like(context) {
            return Err(Unavailable::Retired);
        }
        let is_shared = launch.is_shared;
        let roots = launch.roots.clone().filter(|_| !is_shared);
        if let Some(with_state) = self.read_slot(&server.name, |slot| {
            slot.instance_with_state(server).cloned()
        }) {
            // Only its roots can change while it runs.
            let running = with_state.launch();
            launch = Launch {
                roots: launch.roots.or(running.roots),
                ..running
            };
        }
        let host = match &self.keeper {
            Some(keeper) if !is_shared => Host::Keeper(Arc::clone(keeper)),
            _ => Host::Here(self.around.spawner.clone()),
        };
        let blueprint = Blueprint {
            server: Arc::clone(server),
            launch,
            host,
            is_shared: is_shared || self.kind == SessionKind::Daemon,
            made_for: self.describe(context),
        };
        let quota = match self.kind {
            SessionKind::Http => Some(Quota::HttpSessions),
            SessionKind::Commands => Some(Quota::Commands),
            SessionKind::Window | SessionKind::Daemon | SessionKind::Observer => None,
        };
        let wish = Wish {
            session: self.id,
            window: self.window,
            quota,
            need,
            blueprint,
        };
        let instance = self.around.pool.instance(wish).await?;
        if let Some(roots) = &roots {
            instance.audience.set_roots(roots);
        }
        if let Some(listener) = self.listener.get() {
            instance.audience.join(self.window, listener.clone());
        }
        self.change_slot(&server.name, |slot| {
            slot.instance = Some(Arc::clone(&instance));
            slot.route = None;
            // The process that it called through an earlier daemon may still run.
            if let Some(called) = slot.called.as_mut().filter(|it| it.connection.is_none()) {
                called.hold = Some(instance.hold());
            }
        });
        Ok(instance)
    }

    /// Names its window for a person.
    fn describe(&self, context: &Context) -> Origin {
        let client = match (self.kind, &context.client) {
            (SessionKind::Commands, _) => "a terminal",
            (SessionKind::Daemon, _) => "the HTTP API",
            (_, Some(client)) => &client.id,
            (_, None) => context.origin.client.as_deref().unwrap_or("a client"),
        };
        Origin {
            client: Some(client.to_owned()),
            workspace: context.origin.workspace.clone(),
        }
    }
}
