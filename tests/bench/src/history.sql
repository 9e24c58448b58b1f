-- Messages $3 to $4 of the $2 that the service $1 gets. One in a thousand is dead.
with site as materialized (
    select s.id as service_id, t.id as type_id, t.name as type_name, s.created_at,
           array_agg(c.id order by c.id) as channels, array_agg(c.user_id order by c.id) as users
    from services s join event_types t on t.service_id = s.id join channels c on c.service_id = s.id
    where s.name = $1 and s.deleted_at is null group by s.id, t.id),
made as materialized (
    select service_id, type_id, type_name, n, at, (stem || '000000')::uuid as event_id, (stem || '000001')::uuid as id,
           channels[1 + n % cardinality(channels)] as channel_id, users[1 + n % cardinality(users)] as user_id,
           n % 1009 = 0 as dead
    from site, generate_series($3, $4 - 1) n,
         lateral (select created_at - interval '20 hours' * (1 - n::float8 / $2) as at offset 0) moment,
         lateral (select lpad(to_hex((date_part('epoch', at) * 1000)::bigint), 12, '0') || '70008' || lpad(to_hex(n), 9, '0') as stem offset 0) ids),
new_events as (
    insert into events (id, service_id, user_id, event_type_id, event_type, position, size, payload)
    select event_id, service_id, user_id, type_id, type_name, 0, 16, '{"history":true}' from made),
new_messages as (
    insert into messages (id, service_id, user_id, channel_id, event_type_id, ended, reason)
    select id, service_id, user_id, channel_id, type_id, case when dead then 'dead' end, case when dead then 'refused' end from made),
new_attempts as (
    insert into attempts (message_id, number, started_at, duration_ms, status)
    select id, 1, at, 1, case when dead then 500 else 200 end from made)
insert into tally_log select array(
    select tally_of(first_id_at(min(at)), service_id, user_id, channel_id, type_id, 200::smallint, events => count(*)::int,
                    messages => count(*)::int, delivered => sum((not dead)::int)::int, attempts => count(*)::int)
    from made group by service_id, user_id, channel_id, type_id)
