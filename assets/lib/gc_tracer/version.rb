# frozen_string_literal: true

require_relative "../gc_tracer"
