-- Fails a CI job when a function's share of the profile has grown:
--
--   perf-sql main.data branch.data -f regression.sql
--
-- Recordings that have no event in common fail too, since nothing was compared.
select assert(count(delta) > 0, 'the recordings cannot be compared') as compared from diff;

select assert(count(*) = 0, 'slower: ' || string_agg(coalesce(symbol, dso, 'unknown code'), ', ')) as no_regression
from diff(min_delta => 2)
where significant and delta > 0;
