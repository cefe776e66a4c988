# A Rails application in one file, which sends itself requests. It leaks unless FIXED is set.
require "logger"
require "rails"
require "active_record/railtie"
require "action_controller/railtie"

ENV["DATABASE_URL"] = "sqlite3::memory:"

# The application.
class Shop < Rails::Application
  config.root = Dir.pwd
  config.eager_load = false
  config.cache_classes = true
  config.logger = Logger.new(nil)
  config.secret_key_base = "for this example only"
  config.hosts.clear
end

# Who looked at what.
class Audit
  LOG = [] # rubocop:disable Style/MutableConstant

  def initialize(request)
    @path = request.path.dup
    @tags = [request.request_method]
  end
end

# A price, worked out once for each of the 200 most recent visitors.
class Quote
  CACHE = {} # rubocop:disable Style/MutableConstant

  def self.for(visitor, product)
    quote = CACHE[visitor] = CACHE.delete(visitor) || new(product)
    CACHE.shift if CACHE.size > 200
    quote
  end

  attr_reader :text

  def initialize(product)
    @text = "#{product.name} for #{product.price}"
  end
end

Shop.initialize!
Shop.routes.draw { resources :products, only: :show }
ActiveRecord::Base.connection.create_table(:products) do |table|
  table.string :name
  table.integer :price
end

class Product < ActiveRecord::Base; end

# Shows a product.
class ProductsController < ActionController::Base
  def show
    product = Product.find(params[:id])
    Audit::LOG << Audit.new(request) if params[:audit] && !ENV["FIXED"]
    render json: { product:, quote: Quote.for(params[:visitor], product).text }
  end
end

50.times { |i| Product.create!(name: "Product #{i}", price: 100 + i) }
client = Rack::MockRequest.new(Rails.application)
random = Random.new(1)
Integer(ENV.fetch("REQUESTS", 3000)).times do |i|
  response = client.get("/products/#{1 + (i % 50)}?visitor=#{random.rand(2000)}#{"&audit=1" if (i % 10).zero?}")
  abort response.body unless response.ok?
end
