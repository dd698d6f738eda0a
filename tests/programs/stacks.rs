// Spends a moment below a few calls, on the main thread and on another.
use std::time::{Duration, Instant};

#[inline(never)]
fn spin() -> u64 {
    let (start, mut sum) = (Instant::now(), 0);
    while start.elapsed() < Duration::from_millis(60) {
        for i in 0..1_000_000 {
            sum += unsafe { std::ptr::read_volatile(&i) };
        }
    }
    sum
}

#[inline(never)]
fn outer() -> u64 {
    spin() + 1
}

fn main() {
    println!("{}", outer() + std::thread::spawn(outer).join().unwrap());
}
