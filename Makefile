.DEFAULT_GOAL := help
.PHONY: help run test lint faults bench

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))

# Everything is built with --workspace, so that all targets share one build of the dependencies.

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  make %-7s %s\n", $$1, $$2 }' Makefile

run: ## Build and start Setline with a private PostgreSQL and RabbitMQ (ARGS="--port 9000")
	@scripts/prerequisites postgresql rabbitmq
	cargo build --workspace --bin setline
	exec $(TARGET)/debug/setline dev $(ARGS)

test: ## Run the tests against real servers (ARGS=name runs some)
	@scripts/prerequisites postgresql rabbitmq mailpit node chromium python pgrep
	cargo build --workspace --all-targets
	cargo test --workspace --no-fail-fast $(ARGS)
	$(if $(ARGS),,SETLINE_BIN=$(TARGET)/debug/setline sdks/check)

lint: ## Check formatting, and run clippy with warnings denied
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings

faults: ## Run the long fault suite on a release build
	@scripts/prerequisites postgresql rabbitmq pgrep
	cargo build --workspace --release --bin setline
	SETLINE_FAULTS=long SETLINE_BIN=$(TARGET)/release/setline cargo test --workspace --test faults $(ARGS)

bench: ## Measure throughput and latency on a release build (ARGS=--help)
	@scripts/prerequisites postgresql rabbitmq
	cargo build --workspace --release --bin setline --bin setline-bench
	$(TARGET)/release/setline-bench $(ARGS)
