-- What the management UI and the portal keep.

alter table services add column embed_origins text[] not null default '{}';

-- A browser that signed in with a key or a portal link. It acts as that key, for as long as the key lives.
create table sessions (
    hash       bytea primary key,
    key_id     uuid not null references keys on delete cascade,
    expires_at timestamptz not null
);
create index on sessions (key_id);
create index on sessions (expires_at);
