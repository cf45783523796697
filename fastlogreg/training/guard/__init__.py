"""Refusing a resumed run whose new rows look broken."""
