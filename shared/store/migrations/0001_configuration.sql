-- What operators and their customers set up.

create table installation (
    only_row   boolean primary key default true check (only_row),
    public_url text
);
insert into installation default values;

-- `version` rises with each change that alters where events go. Ingest checks it as it commits.
create table services (
    id                   uuid primary key,
    name                 text not null,
    brand                text not null,
    header_prefix        text,
    require_confirmation boolean not null,
    publish_rate_limit   double precision,
    defaults             jsonb not null,
    version              bigint not null default 0,
    created_at           timestamptz not null,
    deleted_at           timestamptz
);
create unique index services_name on services (lower(name)) where deleted_at is null;

create table event_types (
    id          uuid primary key,
    service_id  uuid not null references services,
    name        text not null,
    description text,
    example     bytea,
    schema      bytea,
    created_at  timestamptz not null,
    deleted_at  timestamptz
);
create unique index event_types_name on event_types (service_id, lower(name)) where deleted_at is null;
create index on event_types (service_id, id);

create table users (
    id            uuid primary key,
    service_id    uuid not null references services,
    name          text not null,
    description   text,
    version       bigint not null default 0,
    -- While an erasure is under way: the events up to this id are done.
    erased_up_to  uuid,
    created_at    timestamptz not null,
    deleted_at    timestamptz
);
create unique index users_name on users (service_id, name) where deleted_at is null;
create index on users (service_id, id);
create index on users (id) where erased_up_to is not null;

create table channels (
    id              uuid primary key,
    service_id      uuid not null references services,
    user_id         uuid not null references users,
    number          integer not null check (number between 1 and 16777215),
    version         bigint not null default 0,
    kind            text not null,
    name            text,
    description     text,
    label           text not null,
    event_types     text[] not null,
    filter          text,
    template        text,
    header_names    text[] not null,
    rate_limit      double precision,
    max_concurrency integer,
    ordered         boolean not null,
    overrides       jsonb not null,
    user_made       boolean not null,
    confirmed       boolean not null,
    paused_at       timestamptz,
    disabled_reason text,
    master_key_id   bigint not null,
    wrapped_key     bytea not null,
    ciphertext      bytea not null,
    created_at      timestamptz not null,
    updated_at      timestamptz not null,
    deleted_at      timestamptz,
    unique (user_id, number)
);
create unique index channels_name on channels (user_id, name) where deleted_at is null;
create index on channels (service_id, id) where deleted_at is null;

-- Written by the channel's lane, and only when something in it changes.
create table channel_health (
    channel_id      uuid primary key references channels,
    epoch           bigint not null default 0,
    failures        integer not null default 0,
    unreachable     integer not null default 0,
    failing_since   timestamptz,
    alarmed         boolean not null default false,
    last_error      text,
    hold_until      timestamptz,
    last_started_at timestamptz,
    busy_until      timestamptz
) with (fillfactor = 70);

create table keys (
    id         uuid primary key,
    hash       bytea not null unique,
    name       text not null,
    role       text not null check (role in ('publisher', 'member', 'admin', 'owner')),
    service_id uuid references services,
    user_id    uuid references users,
    parent_id  uuid references keys on delete cascade,
    expires_at timestamptz,
    created_at timestamptz not null,
    revoked_at timestamptz
);
create index on keys (service_id, user_id);
create index on keys (parent_id);
create index on keys (expires_at) where expires_at is not null;

-- Holds ids, never names or destinations, so erasure has nothing to find here.
create table audit_log (
    id         uuid primary key,
    action     text not null,
    target     uuid not null,
    service_id uuid,
    user_id    uuid,
    key_id     uuid,
    actor      text not null,
    created_at timestamptz not null default now()
);
create index on audit_log (service_id, id);
