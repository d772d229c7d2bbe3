//! The real models, downloaded as a user's router would.

use std::time::{Duration, Instant};

use super::*;

/// Opens a window whose daemon may download models, into a cache that outlasts the test.
fn online_window(scratch: &Scratch) -> Window {
    let mut command = scratch.command(&[]);
    let is_for_the_network = |name: &str| {
        ["HF_", "SSL_", "_PROXY"]
            .iter()
            .any(|it| name.to_uppercase().contains(it))
    };
    command
        .env_remove("HF_ENDPOINT")
        .envs(std::env::vars().filter(|(name, _)| is_for_the_network(name)));
    command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    Window::open(command, STATEFUL, json!({}))
}

fn wait_for_models(window: &mut Window) {
    let deadline = Instant::now() + Duration::from_secs(900);
    while window.servers().contains("search: indexing") && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(200));
    }
    assert_has(&window.servers(), &["search: hybrid"]);
}

#[test]
#[ignore = "downloads 305 MB of models"]
fn the_real_models_find_paraphrases_in_english_and_chinese() {
    let scratch = Scratch::new();
    let servers = json!({
        "files": files_server(&scratch),
        "memory": memory_server(&scratch),
        "git": git_server(),
    });
    scratch.configure(
        json!({ "search": {}, "timeouts": { "connectMs": 120_000 }, "mcpServers": servers }),
    );
    let mut window = online_window(&scratch).settled();
    wait_for_models(&mut window);
    for (query, id) in [
        ("make a new folder", "files::create_directory"),
        ("how big is this document", "files::get_file_info"),
        ("git_add", "git::git_add"),
        ("comit my chnges", "git::git_commit"),
    ] {
        assert_found_in_top(&mut window, 2, query, id);
    }
    assert_has(
        &window.search_text(json!({ "query": "bake sourdough bread" })),
        &["other words are unlikely"],
    );
    assert_has(
        &window.search_text(json!({ "query": "restart the docker container" })),
        &["No close match"],
    );

    // The first Chinese query makes the router load the multilingual model.
    window.search("创建目录");
    wait_for_models(&mut window);
    for (query, id) in [
        ("创建目录", "files::create_directory"),
        ("切换 git 分支", "git::git_checkout"),
        ("删除实体", "memory::delete_entities"),
        ("créer un nouveau répertoire", "files::create_directory"),
        ("Dateien verschieben oder umbenennen", "files::move_file"),
    ] {
        assert_found_in_top(&mut window, 3, query, id);
    }
}
