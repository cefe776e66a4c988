# Healthy: every key is new, but the store drops a quarter of its entries whenever it reaches its size.
# After code-dot-org/code-dot-org#74157, with a limit that is reached. Needs Debian's ruby-activesupport.
require_relative "../cases/serve"
require "active_support"
require "active_support/cache"
require "active_support/notifications"
STORE = ActiveSupport::Cache::MemoryStore.new(size: 8 * 1024 * 1024, compress: false)
30_000.times { |i| STORE.fetch("views/page/#{i}") { serve(i) * 2 } }
