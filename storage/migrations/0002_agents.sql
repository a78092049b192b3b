-- `id` is the client's name for a session, and is unique only for its owner. `row_id` is ours.
CREATE TABLE sessions (
    row_id TEXT PRIMARY KEY,
    org_id BIGINT NOT NULL,
    key_id BIGINT NOT NULL,
    end_user TEXT NOT NULL,
    id TEXT NOT NULL,
    title TEXT,
    created_ms BIGINT NOT NULL,
    updated_ms BIGINT NOT NULL,
    message_count BIGINT NOT NULL,
    size_bytes BIGINT NOT NULL,
    -- The latest run, which is active while it has a hold.
    run_id TEXT,
    asking BIGINT NOT NULL,
    UNIQUE (org_id, key_id, end_user, id)
) {clustered};
CREATE INDEX sessions_by_change ON sessions (org_id, key_id, end_user, updated_ms, id);

CREATE TABLE messages (
    session_row_id TEXT NOT NULL,
    place BIGINT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (session_row_id, place)
);

CREATE TABLE media (
    id TEXT PRIMARY KEY,
    session_row_id TEXT NOT NULL,
    content_type TEXT NOT NULL,
    body BYTEA NOT NULL
);
CREATE INDEX media_by_session ON media (session_row_id);

-- A cancellation or an answer on its way to the process that has the run. No answer means cancel.
CREATE TABLE signals (
    id TEXT PRIMARY KEY,
    run_id TEXT NOT NULL,
    answer BYTEA
);

CREATE TABLE definitions (
    id TEXT PRIMARY KEY,
    folded_name TEXT NOT NULL UNIQUE,
    body BYTEA NOT NULL
);

CREATE TABLE profiles (
    org_id BIGINT NOT NULL,
    key_id BIGINT NOT NULL,
    end_user TEXT NOT NULL,
    profile_id TEXT NOT NULL,
    PRIMARY KEY (org_id, key_id, end_user)
);
