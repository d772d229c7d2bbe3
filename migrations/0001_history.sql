-- The four views are the interface. The tables under them may change in any release.
-- Times are milliseconds since 1970, UTC. `config` tells whose `keepDays` a row obeys, and is '' for the default one.

CREATE TABLE call_log (
    at           INTEGER NOT NULL,
    tool_id      TEXT    NOT NULL,
    server       TEXT    NOT NULL,
    tool         TEXT    NOT NULL,
    outcome      TEXT    NOT NULL,
    duration_ms  REAL    NOT NULL,
    result_chars INTEGER NOT NULL,
    client       TEXT,
    workspace    TEXT,
    config       TEXT    NOT NULL
) STRICT;
CREATE INDEX call_log_at ON call_log (at);

CREATE TABLE search_log (
    id        INTEGER PRIMARY KEY,
    at        INTEGER NOT NULL,
    query     TEXT,
    results   INTEGER NOT NULL,
    chosen_id TEXT,
    client    TEXT,
    workspace TEXT,
    config    TEXT    NOT NULL
) STRICT;
CREATE INDEX search_log_at ON search_log (at);

CREATE TABLE server_log (
    at     INTEGER NOT NULL,
    server TEXT    NOT NULL,
    event  TEXT    NOT NULL,
    detail TEXT    NOT NULL,
    config TEXT    NOT NULL
) STRICT;
CREATE INDEX server_log_at ON server_log (at);

-- Never pruned.
CREATE TABLE tool_totals (
    tool_id      TEXT PRIMARY KEY,
    server       TEXT    NOT NULL,
    tool         TEXT    NOT NULL,
    search_hits  INTEGER NOT NULL,
    schema_views INTEGER NOT NULL,
    calls        INTEGER NOT NULL,
    errors       INTEGER NOT NULL,
    duration_ms  REAL    NOT NULL,
    last_used    INTEGER
) STRICT, WITHOUT ROWID;

-- The same counts by the minute in which they fell, so that a report over a period need not read every call.
CREATE TABLE tool_minutes (
    at           INTEGER NOT NULL,
    tool_id      TEXT    NOT NULL,
    server       TEXT    NOT NULL,
    search_hits  INTEGER NOT NULL,
    schema_views INTEGER NOT NULL,
    calls        INTEGER NOT NULL,
    errors       INTEGER NOT NULL,
    duration_ms  REAL    NOT NULL,
    config       TEXT    NOT NULL,
    PRIMARY KEY (at, tool_id, config)
) STRICT, WITHOUT ROWID;

-- Each tool's definition as first seen or last approved. The tool '' marks a server that has been seen.
CREATE TABLE pins (
    server     TEXT NOT NULL,
    tool       TEXT NOT NULL,
    digest     TEXT NOT NULL,
    definition TEXT NOT NULL,
    UNIQUE (server, tool)
) STRICT;

-- Tools added through register_tool.
CREATE TABLE registrations (
    tool_id    TEXT PRIMARY KEY,
    definition TEXT NOT NULL
) STRICT;

CREATE VIEW calls AS
SELECT strftime('%Y-%m-%dT%H:%M:%fZ', at / 1000.0, 'unixepoch') AS at,
       tool_id, server, tool, outcome, duration_ms, result_chars, client, workspace
FROM call_log;

CREATE VIEW searches AS
SELECT strftime('%Y-%m-%dT%H:%M:%fZ', at / 1000.0, 'unixepoch') AS at,
       query, results, chosen_id, client, workspace
FROM search_log;

CREATE VIEW tool_usage AS
SELECT tool_id, server, tool, search_hits, schema_views, calls, errors,
       strftime('%Y-%m-%dT%H:%M:%fZ', last_used / 1000.0, 'unixepoch') AS last_used
FROM tool_totals;

CREATE VIEW server_events AS
SELECT strftime('%Y-%m-%dT%H:%M:%fZ', at / 1000.0, 'unixepoch') AS at, server, event, detail
FROM server_log;
