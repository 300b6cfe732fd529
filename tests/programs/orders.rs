//! Each function reaches members in one way. After `//=` comes every member that its instructions touch.

use std::hint::black_box;

#[derive(Clone, Default)]
pub struct Price {
    pub net: u64,
    pub tax: u64,
}

#[derive(Clone, Default)]
pub struct Order {
    pub id: u64,
    pub price: Price,
    pub next: Option<Box<Order>>,
}

pub struct Book {
    pub orders: Vec<Order>,
}

//= struct Order: next.Some.__0, price.tax
#[unsafe(no_mangle)]
#[inline(never)]
pub fn by_reference(mut order: &Order) -> u64 {
    let mut sum = order.price.tax;
    while let Some(next) = &order.next {
        order = next;
        sum = sum.wrapping_mul(3) ^ order.price.tax;
    }
    sum
}

//= struct Order: id, price.net
#[unsafe(no_mangle)]
#[inline(never)]
pub fn along_a_slice(orders: &[Order]) -> u64 {
    let add = |sum: u64, order: &Order| sum.wrapping_mul(order.id) ^ order.price.net;
    orders.iter().fold(1, add)
}

//= struct Book: orders.buf.inner.ptr.pointer.pointer, orders.len; struct Order: price.tax
#[unsafe(no_mangle)]
#[inline(never)]
pub fn in_a_vector(book: &Book, index: usize) -> u64 {
    book.orders[index].price.tax
}

fn main() {
    let book = Book {
        orders: vec![Order::default(); 100_000],
    };
    for _ in 0..100 {
        black_box(along_a_slice(black_box(&book.orders)));
        for (index, order) in book.orders.iter().enumerate() {
            black_box(by_reference(black_box(order)) + in_a_vector(black_box(&book), index));
        }
    }
}
