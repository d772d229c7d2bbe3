//! The `sql` command.

use crate::support::*;

#[test]
fn every_recipe_in_the_docs_gives_rows() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window().settled();
    window.search("repeat");
    window.ok("a::echo", json!({ "message": "" }));
    window.search("numbered lines");
    window.refusal("a::act", json!({ "steps": [{ "exit": true }] }));
    window.ok("a::whoami", json!({}));
    let recipes: Vec<_> = include_str!("../../docs/history.md")
        .split("```sql")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap())
        .collect();
    assert!(recipes.len() >= 3, "{recipes:?}");
    for recipe in recipes {
        assert_ne!(scratch.sql(recipe), json!([]), "{recipe}");
    }
}

#[test]
fn a_statement_that_writes_is_refused() {
    let scratch = Scratch::new();
    for query in [
        "DELETE FROM call_log",
        "VACUUM INTO 'copy.db'",
        "ATTACH 'other.db' AS other",
        "SELECT 1; DROP VIEW calls",
        "PRAGMA user_version = 9",
    ] {
        assert_eq!(scratch.run(&["sql", query]).code, 1, "{query}");
    }
    let files = std::fs::read_dir(scratch.path("project")).unwrap();
    assert_eq!(files.count(), 0, "a statement created a file");
}

#[test]
fn csv_output_holds_no_spreadsheet_formula() {
    let query = "SELECT '=1+1' AS \"@a\", -5 AS b, 'x,y' AS c";
    let csv = Scratch::new().run(&["sql", "--csv", query]).ok();
    assert_eq!(csv, "'@a,b,c\n'=1+1,-5,\"x,y\"\n");
}

#[test]
fn a_table_stays_aligned_with_wide_or_control_characters() {
    let query = "SELECT '数据' AS a, 1 AS b UNION SELECT 'x' || char(27), 22";
    let table = Scratch::new().run(&["sql", query]).ok();
    assert_eq!(table, "a      b\nx     22\n数据   1\n");
}
