-- The servers that each config has or had, so that one that was never used can be listed.
CREATE TABLE known_servers (
    server     TEXT NOT NULL,
    config     TEXT NOT NULL,
    removed_at INTEGER,
    PRIMARY KEY (server, config)
) STRICT, WITHOUT ROWID;
INSERT INTO known_servers SELECT server, '', NULL FROM pins WHERE tool = '' AND digest <> '';

-- What the reply took of a model's context. Null for a command's search.
ALTER TABLE search_log ADD COLUMN reply_tokens INTEGER;

-- The detail as JSON, which the dashboard translates. Null in rows of earlier releases.
ALTER TABLE server_log ADD COLUMN cause TEXT;

CREATE VIEW servers AS
SELECT server, coalesce(sum(calls), 0) AS calls, coalesce(sum(errors), 0) AS errors,
       strftime('%Y-%m-%dT%H:%M:%fZ', max(last_used) / 1000.0, 'unixepoch') AS last_used
FROM (SELECT server FROM known_servers WHERE removed_at IS NULL
      UNION SELECT server FROM tool_totals WHERE calls > 0 AND server <> '')
LEFT JOIN tool_totals USING (server)
GROUP BY server;
