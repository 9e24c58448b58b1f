-- Events, messages and attempts, partitioned by the time in their UUIDv7 keys, and the outbox.

create function id_time(id uuid) returns timestamptz language sql stable parallel safe
return to_timestamp(('x' || encode(substring(uuid_send(id) for 6), 'hex'))::bit(48)::bigint / 1000.0::float8);

create function first_id_at(moment timestamptz) returns uuid language sql stable parallel safe
return (lpad(to_hex(greatest(0, floor(extract(epoch from moment) * 1000))::bigint), 12, '0') || repeat('0', 20))::uuid;

-- A message's id is its event's, with the channel's number in the last 24 bits.
create function event_of(message_id uuid) returns uuid language sql stable parallel safe
return (left(message_id::text, 30) || '000000')::uuid;

create function last_message_of(event_id uuid) returns uuid language sql stable parallel safe
return (left(event_id::text, 30) || 'ffffff')::uuid;

-- The order of events. Each commit takes one value and numbers its events up from there.
create sequence event_positions increment by 65536;

create table events (
    id              uuid not null,
    service_id      uuid not null,
    user_id         uuid not null,
    event_type_id   uuid not null,
    position        bigint not null,
    size            integer not null,
    test            boolean not null default false,
    erased          boolean not null default false,
    event_type      text not null,
    traceparent     text,
    idempotency_key text,
    title           text,
    body            text,
    url             text,
    tags            jsonb not null default '[]',
    -- Bytes, because json and text would each refuse or rewrite some payloads.
    payload         bytea,
    primary key (service_id, id)
) partition by range (id);
create index on events (user_id, id);
create index on events (event_type_id, id);

do $$ begin
    alter table events alter payload set compression lz4;
exception when feature_not_supported then
    raise notice 'this PostgreSQL has no lz4, so large payloads will cost more CPU';
end $$;

-- A message is pending while it has an outbox row. After that it is delivered unless `ended` says
-- otherwise, so the usual message is written once and never updated.
create table messages (
    id            uuid not null,
    service_id    uuid not null,
    user_id       uuid not null,
    channel_id    uuid not null,
    event_type_id uuid not null,
    test          boolean not null default false,
    ended         text check (ended in ('dead', 'canceled')),
    reason        text,
    primary key (service_id, id)
) partition by range (id);
create index on messages (user_id, id);
create index on messages (channel_id, id);
create index on messages (event_type_id, id);
create index on messages (service_id, ended, id) where ended is not null;
create index on messages (user_id, ended, id) where ended is not null;

create table attempts (
    message_id  uuid not null,
    started_at  timestamptz not null,
    number      integer not null,
    duration_ms integer not null,
    status      smallint,
    trace_id    text,
    response    text,
    error       text,
    primary key (message_id, number)
) partition by range (message_id);

-- Unfinished work, and nothing else.
create table outbox (
    message_id    uuid primary key,
    service_id    uuid not null,
    user_id       uuid not null,
    channel_id    uuid not null,
    event_type_id uuid not null,
    position      bigint not null,
    due           timestamptz not null default now(),
    size          integer not null,
    -- Never resets, resends included, so it is the generation that guards each result.
    attempts      integer not null default 0,
    -- `attempts` when the message was last sent afresh.
    round_start   integer not null default 0
) with (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);
create index on outbox (channel_id, due, position);
create index on outbox (channel_id, position);

-- Each channel's earliest due time, at one index probe a channel however long its backlog is.
create recursive view outbox_heads (channel_id, due) as
    (select channel_id, due from outbox order by channel_id, due limit 1)
    union all
    select next.channel_id, next.due
    from outbox_heads head,
         lateral (select channel_id, due from outbox where channel_id > head.channel_id
                  order by channel_id, due limit 1) next;

create table idempotency_keys (
    -- Hashes: of the user and the key, and of the event's content.
    key         uuid primary key,
    fingerprint uuid not null,
    event_id    uuid not null
);
create index on idempotency_keys (event_id);

-- Which of these users' cached routes are out of date. The lock lasts until the caller commits,
-- so whoever takes it exclusively knows that no commit with older routes is still to come.
create function stale_users(ids uuid[], versions bigint[]) returns setof uuid language plpgsql volatile as $$
begin
    perform pg_advisory_xact_lock_shared(hashtext('setline'), 1);
    return query
        select cached.id from unnest(ids, versions) cached (id, version)
        join users u on u.id = cached.id
        join services s on s.id = u.service_id
        where u.version + s.version <> cached.version;
end $$;

-- One stretch of time, with a partition of each history table.
create table history_slices (
    suffix    text primary key,
    starts_at timestamptz not null,
    ends_at   timestamptz not null,
    -- Past retention, and cut down to the records of its expired messages.
    pruned    boolean not null default false
);

-- Makes slices until two widths ahead. Attaching, unlike CREATE ... PARTITION OF, blocks no writer.
create function extend_history(width interval) returns void language plpgsql as $$
declare
    starts timestamptz;
    ends   timestamptz;
    suffix text;
    parent text;
begin
    perform pg_advisory_xact_lock(hashtext('setline'), 2);
    select coalesce(max(ends_at), now() - interval '1 day') into starts from history_slices;
    while starts < now() + greatest(2 * width, interval '15 seconds') loop
        ends := date_trunc('second', greatest(starts, now()) + greatest(width, interval '1 second'));
        suffix := to_char(ends at time zone 'UTC', '"_until_"YYYYMMDD_HH24MISS');
        foreach parent in array array['events', 'messages', 'attempts'] loop
            execute format('create table %I (like %I including all)', parent || suffix, parent);
            execute format('alter table %I attach partition %I for values from (%L) to (%L)',
                           parent, parent || suffix, first_id_at(starts), first_id_at(ends));
        end loop;
        insert into history_slices values (suffix, starts, ends);
        starts := ends;
    end loop;
end $$;

-- Drops or prunes the oldest slice that is past retention, and says whether there was one.
create function retire_history(retention interval) returns boolean language plpgsql
-- Everything queues behind a waiting DROP, so it gives up quickly and is tried again.
set lock_timeout = '200ms' as $$
declare
    slice history_slices;
begin
    perform pg_advisory_xact_lock(hashtext('setline'), 2);
    select * into slice from history_slices
    where ends_at < now() - retention * case when pruned then 2 else 1 end order by ends_at limit 1;
    if not found then
        return false;
    end if;

    execute format($sql$create temp table kept_messages on commit drop as
        select * from %I where not $1 and ended = 'dead' and reason = 'expired'$sql$, 'messages' || slice.suffix)
        using slice.pruned;
    execute format($sql$create temp table kept_events on commit drop as
        select e.id, e.service_id, e.user_id, e.event_type_id, e.position, e.event_type from %I e
        where (e.service_id, e.id) in (select service_id, event_of(id) from kept_messages)$sql$, 'events' || slice.suffix);
    execute format($sql$create temp table kept_attempts on commit drop as
        select message_id, started_at, number, duration_ms, status, trace_id, null::text as response, error from %I
        where message_id in (select id from kept_messages)$sql$, 'attempts' || slice.suffix);

    if exists (select from kept_messages) then
        execute format('lock table %I, %I, %I', 'events' || slice.suffix, 'messages' || slice.suffix, 'attempts' || slice.suffix);
    else
        lock table only events, only messages, only attempts;
    end if;
    if exists (select from outbox where message_id < first_id_at(slice.ends_at)) then
        return false;
    end if;

    if exists (select from kept_messages) then
        execute format('truncate %I, %I, %I', 'events' || slice.suffix, 'messages' || slice.suffix, 'attempts' || slice.suffix);
        -- They were counted and announced when they expired.
        perform set_config('setline.restoring', 'on', true);
        insert into events (id, service_id, user_id, event_type_id, position, event_type, size, erased)
            select *, 0, true from kept_events;
        insert into messages select * from kept_messages;
        insert into attempts select * from kept_attempts;
        update history_slices set pruned = true where suffix = slice.suffix;
    else
        execute format('drop table %I, %I, %I', 'events' || slice.suffix, 'messages' || slice.suffix, 'attempts' || slice.suffix);
        delete from history_slices where suffix = slice.suffix;
    end if;
    return true;
end $$;
