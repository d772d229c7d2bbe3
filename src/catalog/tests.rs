use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::base::ListingKey;
use crate::base::home::Home;
use crate::base::supervision::Supervisor;
use crate::config::{Config, Rule, Settings, TransportKind};
use crate::downstream::{Listing, ListingOwner, ListingSink, Validity};
use crate::stats::History;
use crate::wire::Revision;

/// A setting that makes [`built_in`] panic.
const POISON: usize = 13;

fn built_in(settings: &Settings) -> Vec<Value> {
    assert_ne!(settings.max_result_chars.get(), POISON, "on purpose");
    Vec::new()
}

struct Fixture {
    catalog: Catalog,
    home: Home,
    folder: Arc<tempfile::TempDir>,
}

impl Fixture {
    async fn new() -> Self {
        Self::in_folder(Arc::new(tempfile::tempdir().unwrap())).await
    }

    async fn in_folder(folder: Arc<tempfile::TempDir>) -> Self {
        let home = Home::at(folder.path(), None);
        let supervisor = Supervisor::root().await.unwrap();
        let history = History::start(&supervisor, &home);
        let catalog = Catalog::start(&supervisor, &home, history, built_in);
        Self {
            catalog,
            home,
            folder,
        }
    }

    async fn load(&self, config: Value) -> Result<Arc<Snapshot>, CatalogError> {
        let config = Config::parse(self.home.config(), config.to_string()).unwrap();
        self.catalog.reload(config).await
    }

    /// Has `server` list one tool, `t`.
    async fn list(&self, server: &str, description: &str) -> Arc<Listing> {
        let definition = json!({ "name": "t", "description": description, "inputSchema": {} });
        let listing = Listing {
            tools: vec![tool::raw(&definition)],
            ..Listing::empty(Revision::LAST_HANDSHAKE, TransportKind::Stdio)
        };
        let server = Arc::clone(&self.catalog.config().servers[server]);
        self.catalog
            .listed(
                server,
                ListingOwner::new(ListingKey::of("")),
                Arc::new(listing),
                Validity::ForTheKey,
            )
            .await
            .unwrap()
    }

    fn verdict(&self, server: &str) -> Option<Result<(), Withheld>> {
        let snapshot = self.catalog.snapshot();
        Some(snapshot.group(server)?.find("t")?.map(drop))
    }
}

fn two_servers() -> Value {
    json!({ "mcpServers": { "a": { "command": "x" }, "b": { "command": "y" } } })
}

#[tokio::test]
async fn a_listing_leaves_other_servers_groups_alone() {
    let fixture = Fixture::new().await;
    fixture.load(two_servers()).await.unwrap();
    fixture.list("a", "one").await;
    let before = fixture.catalog.snapshot();
    fixture.list("b", "two").await;
    let after = fixture.catalog.snapshot();
    assert!(Arc::ptr_eq(
        before.group("a").unwrap(),
        after.group("a").unwrap()
    ));
    assert_eq!(fixture.verdict("b"), Some(Ok(())));
}

#[tokio::test]
async fn equal_listings_share_one_allocation() {
    let fixture = Fixture::new().await;
    fixture.load(two_servers()).await.unwrap();
    let first = fixture.list("a", "one").await;
    assert!(Arc::ptr_eq(&first, &fixture.list("a", "one").await));
    assert!(!Arc::ptr_eq(&first, &fixture.list("a", "two").await));
}

#[tokio::test]
async fn the_next_daemon_finds_a_listing_in_the_cache() {
    let first = Fixture::new().await;
    first.load(two_servers()).await.unwrap();
    first.list("a", "one").await;
    let next = Fixture::in_folder(Arc::clone(&first.folder)).await;
    next.load(two_servers()).await.unwrap();
    assert_eq!(next.verdict("a"), Some(Ok(())));
    assert_eq!(next.verdict("b"), None);
}

#[tokio::test]
async fn a_new_rule_applies_to_a_listing_that_is_already_known() {
    let fixture = Fixture::new().await;
    let mut config = two_servers();
    fixture.load(config.clone()).await.unwrap();
    fixture.list("a", "one").await;
    config["mcpServers"]["a"]["deny"] = json!(["t"]);
    fixture.load(config).await.unwrap();
    assert_eq!(fixture.verdict("a"), Some(Err(Withheld::Rule(Rule::Deny))));
}

#[tokio::test]
async fn an_approval_covers_only_the_definition_that_was_shown() {
    let fixture = Fixture::new().await;
    let mut config = two_servers();
    config["trust"] = json!({ "onChange": "block" });
    fixture.load(config).await.unwrap();
    fixture.list("a", "one").await;
    fixture.list("a", "two").await;
    let shown = fixture.catalog.changes().await.unwrap().remove(0);
    fixture.list("a", "three").await;
    assert_eq!(fixture.catalog.approve(&[shown.digest]).await.unwrap(), 0);
    assert_eq!(fixture.verdict("a"), Some(Err(Withheld::Unapproved)));

    let shown = fixture.catalog.changes().await.unwrap().remove(0);
    assert_eq!(fixture.catalog.approve(&[shown.digest]).await.unwrap(), 1);
    assert_eq!(fixture.verdict("a"), Some(Ok(())));
}

#[tokio::test]
async fn a_panic_in_a_build_ends_as_an_error_and_a_restart() {
    let fixture = Fixture::new().await;
    fixture.load(two_servers()).await.unwrap();
    fixture.list("a", "one").await;

    let outcome = fixture.load(json!({ "maxResultChars": POISON })).await;
    assert!(matches!(outcome, Err(CatalogError::BuildFailed)));

    fixture.list("b", "two").await;
    assert_eq!(fixture.verdict("a"), Some(Ok(())));
    assert_eq!(fixture.verdict("b"), Some(Ok(())));
}
