-- Who works on what, what is still to be announced, and the counts behind the charts.

create table dispatchers (
    id         uuid primary key,
    renewed_at timestamptz not null,
    -- The key of an advisory lock that the dispatcher's session holds. It is freed when the process dies.
    life_lock  integer not null,
    leaving    boolean not null
);

create table shards (
    shard smallint primary key,
    owner uuid references dispatchers on delete set null
);
insert into shards select generate_series(0, 255);

create table replays (
    id         uuid primary key,
    service_id uuid not null references services,
    user_id    uuid references users,
    channel_id uuid references channels,
    mode       text not null check (mode in ('dead', 'missed', 'all')),
    catch_up   boolean not null,
    from_time  timestamptz not null,
    to_time    timestamptz not null,
    state      text not null default 'running' check (state in ('running', 'done', 'canceled')),
    reached    uuid not null,
    queued     bigint not null default 0,
    progress   double precision not null default 0,
    stepped_at timestamptz not null default now(),
    created_at timestamptz not null default now()
);
create index on replays (service_id, id);
create index on replays (user_id, id);
create index on replays (stepped_at) where state = 'running';
create index on replays (channel_id) where state = 'running';

-- Written with the change that it tells of, and deleted once told.
create table notices (
    id            uuid not null default gen_random_uuid(),
    serial        bigint generated always as identity,
    audience      text not null check (audience in ('broker', 'subscribers')),
    event_type    text not null,
    service_id    uuid not null,
    user_id       uuid not null,
    channel_id    uuid not null,
    message_id    uuid,
    reason        text,
    claimed_until timestamptz not null default '-infinity',
    created_at    timestamptz not null default now(),
    primary key (audience, serial)
);

-- A change to the counts. Writers append these to the log, a row for each commit, which is far
-- cheaper than updating shared counters; they are folded into the roll-ups later.
create type tally as (
    subject uuid, service_id uuid, user_id uuid, channel_id uuid, event_type_id uuid, status smallint,
    events integer, messages integer, delivered integer, dead integer, canceled integer,
    attempts integer, failed_attempts integer, duration_ms integer
);

create function tally_of(
    subject uuid, service_id uuid, user_id uuid, channel_id uuid, event_type_id uuid, status smallint default null,
    events integer default 0, messages integer default 0, delivered integer default 0, dead integer default 0,
    canceled integer default 0, attempts integer default 0, failed_attempts integer default 0, duration_ms integer default 0
) returns tally language sql immutable parallel safe
return row(subject, service_id, user_id, channel_id, event_type_id, status,
           events, messages, delivered, dead, canceled, attempts, failed_attempts, duration_ms)::tally;

create table tally_log (tallies tally[]) with (autovacuum_vacuum_scale_factor = 0, vacuum_truncate = false);
alter table tally_log alter tallies set storage external;

create table rollups (
    service_id      uuid not null,
    dimension       text not null check (dimension in ('eventType', 'status', 'user', 'channel')),
    -- The day that the event was published (UTC), or -infinity for all time.
    day             date not null,
    key             text collate "C" not null,
    events          bigint not null,
    messages        bigint not null,
    delivered       bigint not null,
    dead            bigint not null,
    canceled        bigint not null,
    attempts        bigint not null,
    failed_attempts bigint not null,
    duration_ms     bigint not null,
    primary key (service_id, dimension, day, key)
) with (fillfactor = 60);

-- However a message comes to be dead or canceled, it is counted, and a dead one is announced.
create function note_ending() returns trigger language plpgsql as $$
begin
    if current_setting('setline.restoring', true) = 'on' then
        return null;
    end if;
    insert into tally_log values (array[tally_of(
        new.id, new.service_id, new.user_id, new.channel_id, new.event_type_id,
        dead => (new.ended is not distinct from 'dead')::int - (old.ended is not distinct from 'dead')::int,
        canceled => (new.ended is not distinct from 'canceled')::int - (old.ended is not distinct from 'canceled')::int)]);
    if new.ended = 'dead' then
        -- Setline's own event types have small ids. Their deaths make no event, which would be a loop.
        insert into notices (audience, event_type, service_id, user_id, channel_id, message_id, reason)
        select audience, 'setline.message.dead', new.service_id, new.user_id, new.channel_id, new.id, new.reason
        from unnest(array['broker', 'subscribers']) audience
        where audience = 'broker' or new.event_type_id > '00000000-0000-0000-0000-0000000000ff';
    end if;
    return null;
end $$;

create trigger born_ended after insert on messages
    for each row when (new.ended is not null and not new.test) execute function note_ending();
create trigger ended after update of ended on messages
    for each row when (new.ended is distinct from old.ended) execute function note_ending();
