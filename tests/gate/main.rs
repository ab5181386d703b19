mod schemas;
mod support;
