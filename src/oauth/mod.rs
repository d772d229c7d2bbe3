//! OAuth: signing in from the CLI, and using the token in the daemon.
//!
//! rmcp's client finds the `issuer`, and runs a user's `login` and its refreshes. Its requests go
//! through our `http`, which knows the window's proxies and repairs loose `replies`. A server with
//! `client_credentials` needs no user, and its tokens do not go to the `store`.

mod assertion;
mod authorizer;
mod callback;
mod client_credentials;
mod error;
mod http;
mod issuer;
mod login;
mod replies;
mod request_error;
mod store;

pub use authorizer::Authorizer;
pub use error::SignInError;
pub use login::{PendingSignIn, sign_out};
pub use request_error::HttpError;
