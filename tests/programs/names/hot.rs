// One generic method, for its mangled name.
mod shop {
    pub struct Till<T>(pub T);

    impl<T: std::fmt::Debug> Till<T> {
        #[inline(never)]
        pub fn ring(&self) {
            println!("{:?}", self.0);
        }
    }
}

fn main() {
    shop::Till(std::env::args().count()).ring();
}
