//! A queue that spills to disk by estimated heap size and keeps exact order.
