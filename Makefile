# `make demo` and `make test` need only Rust. They fetch the Rubies that they lack, and say so.

HEAPREEL := target/release/heapreel
# Sets HEAPREEL_RUBIES for the rest of a recipe's line.
WITH_RUBIES = HEAPREEL_RUBIES="$$(scripts/rubies $(1))" && export HEAPREEL_RUBIES &&
WITH_GO = HEAPREEL_GO="$$(scripts/go)" && export HEAPREEL_GO &&

.PHONY: demo build test test-arm64 soak lint bench gem dist assets

demo: build
	@$(call WITH_RUBIES,any) set -x && \
	$(HEAPREEL) record -o demo/out --force -- "$${HEAPREEL_RUBIES##*:}" samples/leak.rb && \
	$(HEAPREEL) gif demo/out --picker fate --event end_mark -o demo/heap.gif && \
	$(HEAPREEL) compare demo/out --picker age,type,fate --event end_mark -o demo/side-by-side.gif && \
	$(HEAPREEL) view demo/out -o demo/viewer.html

build:
	cargo build --release --locked

test:
	@scripts/packages test
	@$(call WITH_RUBIES,all) $(WITH_GO) cargo test --locked --no-fail-fast $(ARGS)

# `make test-arm64 ARGS=tests::harm::` runs other tests of `src/tests/`.
test-arm64:
	@scripts/packages arm64
	@scripts/cross scripts/test-arm64 $(ARGS)

# `make soak ROUNDS=50` repeats the racy tests more often.
ROUNDS ?= 10
soak:
	@scripts/packages test
	@$(call WITH_RUBIES,all) $(WITH_GO) scripts/soak $(ROUNDS)

lint:
	@scripts/packages lint
	@$(call WITH_RUBIES,all) scripts/lint

# `make bench ONLY=recording RUNS=3` runs a part, or fewer rounds.
ONLY ?= $(filter-out harness,$(basename $(notdir $(wildcard bench/*.rb))))
bench: build
	@scripts/packages bench
	@$(call WITH_RUBIES,all) for name in $(ONLY); do "$${HEAPREEL_RUBIES##*:}" bench/$$name.rb || exit; done

gem: build
	@$(call WITH_RUBIES,any) "$${HEAPREEL_RUBIES##*:}" gem/build.rb $(HEAPREEL) pkg

dist:
	@scripts/packages dist
	@$(call WITH_RUBIES,any) scripts/cross scripts/dist

assets: build
	@scripts/packages assets
	@$(call WITH_RUBIES,all) "$${HEAPREEL_RUBIES##*:}" scripts/assets.rb $(HEAPREEL)
