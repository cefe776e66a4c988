# frozen_string_literal: true

module Heapreel
  # Captures the reference graph for `record --holders`.
  module Holders
    def self.capture(camera); end
  end
end
