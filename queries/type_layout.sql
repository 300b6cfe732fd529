-- One struct with its offsets, holes and cache lines, and how each member is used.
--
-- The lines are those of an object that starts on one. Where several members fit a sample, it counts for each.
--
-- record: perf c2c record
-- needs: samples that touch such a struct (data_types lists those that it has)
-- param: data_type text: the type, as in `struct order` or `order`; by default the struct with the most samples
-- filters: all
-- column: cache_line: The cache line in which the member starts, from 0
-- column: member_offset: Bytes from the start of the struct
-- column: size: Its bytes
-- column: data_member: The path to the member; NULL for a hole
-- column: member_type: Its type, or `(hole)`
-- column: samples: Samples at instructions that touch it, of all chosen events
-- column: loads: Memory samples that read it
-- column: stores: Memory samples that wrote it
-- column: hitms: Loads that found its line modified in another core
-- column: peer_loads: Loads that a peer cache served
-- column: border: Whether a line starts with it or inside it
-- column: data_type: The struct
-- column: type_size: The struct's bytes
-- column: type_id: The struct in `type_members`, since several can have one name
-- column: recording: The recording
with touched as (
  select recording, type_id, data_type, data_member, count(*) as samples
  from samples
  where data_member is not null and $filters
  group by 1, 2, 3, 4
),
chosen as (
  select type_id from touched group by recording, type_id
  having $data_type is null or bool_or(data_type in ($data_type, 'struct ' || $data_type, 'union ' || $data_type))
  qualify $data_type is not null
       or row_number() over (partition by recording order by sum(samples) desc, min(data_type), type_id) = 1
),
sampled as (
  select type_id, member as data_member, sum(samples) as samples
  from touched, unnest(string_split(data_member, '|')) members(member) group by 1, 2
),
accessed as (
  select type_id, member as data_member, sum(loads) as loads, sum(stores) as stores, sum(hitms) as hitms,
         sum(peer_loads) as peer_loads
  from (select type_id, data_member, count(*) filter (where is_load) as loads, count(*) filter (where is_store) as stores,
               count(*) filter (where local_hitm or remote_hitm) as hitms,
               count(*) filter (where local_peer or remote_peer) as peer_loads
        from mem_samples where $filters group by 1, 2),
       unnest(string_split(data_member, '|')) members(member)
  group by 1, 2
),
members as (
  -- A struct without memory samples has NULL here, for unknown.
  select *, 0 * sum(loads) over (partition by type_id) as zero
  from chosen join type_members using (type_id)
  left join sampled using (type_id, data_member)
  left join accessed using (type_id, data_member)
)
select member_offset / line_size as cache_line, member_offset, size, data_member,
       coalesce(member_type || coalesce(':' || bits, ''), '(hole)') as member_type, coalesce(samples, 0) as samples,
       coalesce(loads, zero) as loads, coalesce(stores, zero) as stores, coalesce(hitms, zero) as hitms,
       coalesce(peer_loads, zero) as peer_loads,
       case when member_offset % line_size + size > line_size
              then concat('reaches into line ', (member_offset + size - 1) / line_size)
            when member_offset % line_size = 0 then concat('starts line ', member_offset / line_size)
            else '' end as border,
       data_type, type_size, type_id, recording
from members
order by recording, data_type, type_size, type_id, member_offset, bit_offset, size, data_member;
