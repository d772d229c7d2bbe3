//! OAuth through rmcp's client: signing in from the CLI, and using the token in the daemon.

mod authorizer;
mod error;
mod issuer;
mod login;
mod store;

pub(super) use authorizer::Authorizer;
pub use error::SignInError;
pub use login::{PendingSignIn, sign_out};
