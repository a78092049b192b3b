-- One text serves both stores: {serial} and {clustered} are filled in by each.
-- Days are numbered from 1970-01-01 in UTC, and times are milliseconds from then.

CREATE TABLE meta (
    schema_version BIGINT NOT NULL,
    -- Rises when a key changes or an organisation is suspended, so that servers drop their key caches.
    keys_version BIGINT NOT NULL
);
INSERT INTO meta VALUES (0, 0);

CREATE TABLE orgs (
    id {serial},
    name TEXT NOT NULL,
    folded_name TEXT NOT NULL UNIQUE,
    created_ms BIGINT NOT NULL,
    suspended BIGINT NOT NULL DEFAULT 0,
    max_streams BIGINT,
    daily_cap_micro BIGINT,
    monthly_cap_micro BIGINT,
    -- Running totals, which `weirgate verify` recomputes.
    balance_micro BIGINT NOT NULL DEFAULT 0 CHECK (balance_micro >= 0),
    held_micro BIGINT NOT NULL DEFAULT 0,
    open_streams BIGINT NOT NULL DEFAULT 0,
    open_plain_calls BIGINT NOT NULL DEFAULT 0,
    day BIGINT NOT NULL DEFAULT 0,
    day_used_micro BIGINT NOT NULL DEFAULT 0,
    month_used_micro BIGINT NOT NULL DEFAULT 0,
    day_spent_micro BIGINT NOT NULL DEFAULT 0,
    day_absorbed_micro BIGINT NOT NULL DEFAULT 0,
    stored_bytes BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE keys (
    id {serial},
    org_id BIGINT NOT NULL,
    name TEXT,
    secret_hash BYTEA NOT NULL UNIQUE,
    hint TEXT NOT NULL,
    role TEXT NOT NULL,
    models_json TEXT,
    created_ms BIGINT NOT NULL,
    revoked_ms BIGINT,
    daily_cap_micro BIGINT,
    monthly_cap_micro BIGINT,
    day BIGINT NOT NULL DEFAULT 0,
    day_used_micro BIGINT NOT NULL DEFAULT 0,
    month_used_micro BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX keys_by_org ON keys (org_id);

-- A removal is negative, and may have got less than it asked for.
CREATE TABLE credits (
    id {serial},
    org_id BIGINT NOT NULL,
    asked_micro BIGINT NOT NULL,
    amount_micro BIGINT NOT NULL,
    reference TEXT UNIQUE,
    created_ms BIGINT NOT NULL
);
CREATE INDEX credits_by_org ON credits (org_id);

CREATE TABLE processes (
    id TEXT PRIMARY KEY,
    beat BIGINT NOT NULL,
    seen_ms BIGINT NOT NULL,
    lapsed BIGINT NOT NULL
) {clustered};

-- An open call. It moves to `calls` in the transaction that charges it.
CREATE TABLE holds (
    id TEXT PRIMARY KEY,
    org_id BIGINT NOT NULL,
    key_id BIGINT NOT NULL,
    owner TEXT NOT NULL,
    day BIGINT NOT NULL,
    started_ms BIGINT NOT NULL,
    slot TEXT NOT NULL,
    interface TEXT NOT NULL,
    model TEXT NOT NULL,
    parent_id TEXT,
    end_user TEXT,
    max_tokens BIGINT NOT NULL,
    hold_micro BIGINT NOT NULL
) {clustered};

CREATE TABLE calls (
    id TEXT PRIMARY KEY,
    org_id BIGINT NOT NULL,
    key_id BIGINT NOT NULL,
    owner TEXT NOT NULL,
    day BIGINT NOT NULL,
    started_ms BIGINT NOT NULL,
    slot TEXT NOT NULL,
    interface TEXT NOT NULL,
    model TEXT NOT NULL,
    parent_id TEXT,
    end_user TEXT,
    max_tokens BIGINT NOT NULL,
    hold_micro BIGINT NOT NULL,
    outcome TEXT NOT NULL,
    reason TEXT,
    price_micro BIGINT NOT NULL,
    absorbed_micro BIGINT NOT NULL,
    estimated BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cached_input_tokens BIGINT NOT NULL,
    cache_write_tokens BIGINT NOT NULL,
    reasoning_tokens BIGINT NOT NULL,
    upstream TEXT,
    first_piece_ms BIGINT,
    duration_ms BIGINT
) {clustered};
CREATE INDEX calls_by_org ON calls (org_id, id);
CREATE INDEX calls_by_parent ON calls (parent_id) WHERE parent_id IS NOT NULL;

-- `calls` added up, so that a report's cost does not grow with their number.
CREATE TABLE usage_days (
    org_id BIGINT NOT NULL,
    day BIGINT NOT NULL,
    key_id BIGINT NOT NULL,
    model TEXT NOT NULL,
    end_user TEXT NOT NULL,
    calls BIGINT NOT NULL,
    errors BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    spend_micro BIGINT NOT NULL,
    absorbed_micro BIGINT NOT NULL,
    PRIMARY KEY (org_id, day, key_id, model, end_user)
) {clustered};
CREATE INDEX usage_by_day ON usage_days (day);

-- Written once, at admission. The call is running while it has a hold, and replayable while it has a copy.
CREATE TABLE idempotency (
    org_id BIGINT NOT NULL,
    name TEXT NOT NULL,
    created_ms BIGINT NOT NULL,
    request_hash BYTEA NOT NULL,
    call_id TEXT NOT NULL,
    PRIMARY KEY (org_id, name)
) {clustered};
CREATE INDEX idempotency_by_age ON idempotency (org_id, created_ms);

-- Replay copies, and the state that an upstream needs back on the next tool turn.
CREATE TABLE copies (
    org_id BIGINT NOT NULL,
    name TEXT NOT NULL,
    created_ms BIGINT NOT NULL,
    size_bytes BIGINT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (org_id, name)
);
CREATE INDEX copies_by_age ON copies (org_id, created_ms);
