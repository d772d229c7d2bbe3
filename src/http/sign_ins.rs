//! Sign-ins to remote servers that the dashboard has started, and that wait for the browser.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;

use crate::base::home::Home;
use crate::base::tasks::{self, OwnedTask};
use crate::base::{Cause, cause};
use crate::launch::Target;
use crate::oauth::PendingSignIn;
use crate::session::Failure;
use crate::session::Sessions;

/// The task that waits for the browser, by server.
#[derive(Default)]
pub struct SignIns(Mutex<HashMap<String, OwnedTask>>);

/// Where the user is to go.
#[derive(Serialize)]
pub struct SignInPage {
    url: String,
    warnings: Vec<Cause>,
}

impl SignIns {
    /// Starts a sign-in, in place of any earlier one. Once it is done, the server is restarted.
    pub async fn begin(
        &self,
        home: &Home,
        sessions: &Arc<Sessions>,
        name: &str,
    ) -> Result<SignInPage, Failure> {
        let view = sessions.observer().view_now();
        let server = view.runnable_server(name)?;
        let sources = sessions.using(name).sources();
        let launch = sessions.around.login_shell.resolve(server, sources).await;
        let Target::Remote(remote) = launch.map_err(|it| Failure::Invalid(it.cause()))?.target
        else {
            return Err(Failure::Invalid(cause!(
                "Only a server with a `url` has a sign-in."
            )));
        };

        let earlier = self.0.lock().remove(name);
        if let Some(earlier) = earlier {
            // The new sign-in may need the same port.
            earlier.abort();
            let _ = earlier.await;
        }
        let pending = PendingSignIn::begin(home, remote.expose())
            .await
            .map_err(|error| {
                Failure::Invalid(cause!("The sign-in failed").because(error.cause()))
            })?;
        let page = SignInPage {
            url: pending.authorization_url.clone(),
            warnings: pending.warnings.clone(),
        };
        let waiting = finish(pending, Arc::clone(sessions), name.to_owned());
        let task = tasks::spawn_owned("sign-in", waiting);
        self.0.lock().insert(name.to_owned(), task);
        Ok(page)
    }
}

async fn finish(pending: PendingSignIn, sessions: Arc<Sessions>, server: String) {
    if let Err(error) = pending.finish().await {
        tracing::warn!(server, %error, "the sign-in failed");
    } else if let Err(error) = sessions
        .restart(Some(&sessions.using(&server)), &server)
        .await
    {
        tracing::warn!(server, %error, "cannot start after the sign-in");
    }
}
