# frozen_string_literal: true

require_relative "../../entries"
Heapreel::Entries.serve(__FILE__, self)
