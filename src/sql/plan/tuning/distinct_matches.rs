//! IN and EXISTS ask only whether there is a match, but a hash join finds every one. Where keys repeat on both sides,
//! that is quadratic. So the side that only gives matches loses its repeats first.

use std::sync::Arc;

use datafusion::{
    common::tree_node::Transformed,
    error::Result,
    logical_expr::{Aggregate, Expr, JoinType, LogicalPlan},
};

pub fn without_repeats(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    use JoinType::*;
    let LogicalPlan::Join(mut join) = plan else {
        return Ok(Transformed::no(plan));
    };
    let side = match join.join_type {
        LeftSemi | LeftAnti | LeftMark => &mut join.right,
        RightSemi | RightAnti | RightMark => &mut join.left,
        Inner | Left | Right | Full => return Ok(Transformed::no(LogicalPlan::Join(join))),
    };
    let keys: Vec<_> = side
        .schema()
        .columns()
        .into_iter()
        .map(Expr::Column)
        .collect();
    if !keys.is_empty() {
        *side = Arc::new(LogicalPlan::Aggregate(Aggregate::try_new(
            Arc::clone(side),
            keys,
            Vec::new(),
        )?));
    }
    Ok(Transformed::yes(LogicalPlan::Join(join)))
}
