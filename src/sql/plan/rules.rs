//! Our defaults and rules, in the order in which they run.

use std::sync::Arc;

use datafusion::{
    execution::SessionStateBuilder,
    optimizer::{
        Optimizer, OptimizerRule, analyzer::resolve_grouping_function::ResolveGroupingFunction,
    },
    physical_optimizer::optimizer::PhysicalOptimizer,
    prelude::SessionConfig,
};

use super::{
    arithmetic,
    joins::{asof::FilterBeforeAsOf, relations::OwnJoins},
    mixed_types::MixedTypes,
    planner::Planner,
    value_names::CompareByName,
};
use crate::sql::plan::{
    guards::{
        coercion, false_keys, filters, in_lists, lambdas, nullable_scalars, relations, similar_to,
        subqueries, whole_sums,
    },
    tuning::{grouping::GroupInScan, needless_sorts::DropNeedlessSorts},
};

/// DataFusion with our defaults and planner rules.
pub fn engine(threads: usize) -> SessionStateBuilder {
    let mut config = SessionConfig::new()
        .with_target_partitions(threads)
        .with_information_schema(true)
        // A repartition's reader waits at the end of an unfinished spill file, though its batch may
        // be in another writer's file, and all threads stall. This finishes a file after one batch.
        .set_usize("datafusion.execution.max_spill_file_size_bytes", 1);
    let options = config.options_mut();
    options.sql_parser.default_null_ordering = "nulls_last".into();
    options.sql_parser.collect_spans = true;
    options.sql_parser.enable_subquery_sort_elimination = false;
    // Scans choose their own partitions, and dealing out an ordered one would shuffle its rows.
    options.optimizer.enable_round_robin_repartition = false;
    // Sharing one hash table is cheaper than dealing out the wide side of a join.
    options.optimizer.hash_join_single_partition_threshold_rows = 1 << 23;
    options.optimizer.hash_join_single_partition_threshold = 1 << 28;
    // It fails plans whose two stages merely disagree on whether a column can be NULL.
    options.execution.skip_physical_aggregate_schema_check = true;
    let mut builder = SessionStateBuilder::new()
        .with_config(config)
        .with_default_features();
    builder.expr_planners().get_or_insert_default().splice(
        ..0,
        [
            Arc::new(CompareByName) as _,
            Arc::new(MixedTypes) as _,
            Arc::new(arithmetic::UnsignedArithmetic) as _,
        ],
    );
    with_rules(builder).with_query_planner(Arc::new(Planner))
}

fn with_rules(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let mut optimizer = Vec::<Arc<dyn OptimizerRule + Send + Sync>>::new();
    // A guard stands right before the rule that needs it, since the rules between may undo its work.
    for rule in Optimizer::new().rules {
        if rule.name() == in_lists::MISLED_RULE {
            optimizer.push(Arc::new(in_lists::KeepInListsApart));
        } else if false_keys::MISLED_RULES.contains(&rule.name()) {
            optimizer.push(Arc::new(false_keys::ForgetFalseKeys));
        } else if rule.name() == "push_down_filter" {
            optimizer.push(Arc::new(FilterBeforeAsOf));
        }
        optimizer.push(if rule.name() == "push_down_filter" {
            Arc::new(filters::PushDownSafeFilters)
        } else {
            rule
        });
    }
    optimizer.push(Arc::new(GroupInScan));
    let mut physical = PhysicalOptimizer::new().rules;
    for rule in &mut physical {
        let moves = lambdas::MOVING_RULES
            .iter()
            .any(|name| rule.name().starts_with(name));
        if rule.name().starts_with("FilterPushdown") {
            *rule = Arc::new(filters::PushDownByUniqueNames(Arc::clone(rule)));
        }
        if moves {
            *rule = Arc::new(lambdas::KeepLambdasInPlace(Arc::clone(rule)));
        }
    }
    builder.relation_planners().get_or_insert_default().extend([
        Arc::new(relations::TrueSchemas) as _,
        Arc::new(OwnJoins) as _,
    ]);
    builder
        .with_physical_optimizer_rules(physical)
        .with_optimizer_rules(optimizer)
        .with_analyzer_rules(vec![
            Arc::new(ResolveGroupingFunction::new()),
            Arc::new(DropNeedlessSorts),
            Arc::new(CompareByName),
            Arc::new(coercion::CoerceSparingLists),
            Arc::new(subqueries::SubqueriesToJoins),
            Arc::new(nullable_scalars::NullableScalars),
            Arc::new(similar_to::StandardSimilarTo),
            Arc::new(whole_sums::KeepSumsWhole),
        ])
}
