# frozen_string_literal: true

# A healthy Rails application for a Puma cluster, which drive.rb starts and sends requests to. It leaks if LEAK=1.
# Its database, templates and lazily loaded classes are written to SHOP_ROOT, an empty folder.
require "fileutils"
require "logger"
require "rails"
require "active_record/railtie"
require "action_controller/railtie"
require "action_view/railtie"

ROOT = ENV.fetch("SHOP_ROOT")
ENV["DATABASE_URL"] = "sqlite3:#{ROOT}/shop.sqlite3?timeout=10000"

{
  "app/views/layouts/shop.html.erb" => <<~ERB,
    <html><head><title><%= controller_name.titleize %></title></head><body><%= yield %></body></html>
  ERB
  "app/views/products/index.html.erb" => <<~ERB,
    <h1>Page <%= @page %></h1>
    <ul><%= render partial: "products/product", collection: @products %></ul>
  ERB
  "app/views/products/_product.html.erb" => <<~ERB,
    <li><%= link_to product.name, product_path(product) %> for <%= product.price %></li>
  ERB
  "app/views/reviews/index.html.erb" => <<~ERB,
    <ul><%= render "products/product", product: @product %></ul>
    <%= render partial: "reviews/review", collection: @reviews %>
  ERB
  "app/views/reviews/_review.html.erb" => <<~ERB,
    <%= tag.blockquote truncate(review.body, length: 40), title: pluralize(review.stars, "star") %>
  ERB
  "app/views/reports/summary.html.erb" => <<~ERB,
    <p>The stock is worth <%= number_to_currency @total %>.</p>
    <% @stars.each do |stars, count| %><p><%= stars %>: <%= number_with_delimiter count %></p><% end %>
  ERB
  "lazy/price_list.rb" => <<~RUBY,
    require "csv"

    module PriceList
      def self.write(products) = CSV.generate { |csv| products.each { |product| csv << [product.name, product.price] } }
    end
  RUBY
  "lazy/feed.rb" => <<~RUBY
    require "rexml/document"

    module Feed
      def self.write(products)
        feed = REXML::Document.new("<feed/>")
        products.each { |product| feed.root.add_element("entry").text = product.name }
        feed.to_s
      end
    end
  RUBY
}.each do |name, text|
  path = File.join(ROOT, name)
  FileUtils.mkdir_p(File.dirname(path))
  File.write(path, text)
end

Object.autoload :PriceList, "#{ROOT}/lazy/price_list.rb"
Object.autoload :Feed, "#{ROOT}/lazy/feed.rb"

# The application.
class Shop < Rails::Application
  config.root = ROOT
  config.eager_load = false
  config.cache_classes = true
  config.allow_concurrency = true
  config.public_file_server.enabled = false
  config.logger = Logger.new(nil)
  config.log_level = :warn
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

# A price, worked out once for each of the 50 most recent visitors.
class Quote
  CACHE = {} # rubocop:disable Style/MutableConstant
  LOCK = Mutex.new

  def self.for(visitor, product)
    LOCK.synchronize do
      quote = CACHE[visitor] = CACHE.delete(visitor) || new(product)
      CACHE.shift if CACHE.size > 50
      quote
    end
  end

  attr_reader :text

  def initialize(product)
    @text = "#{product.name} for #{product.price}"
  end
end

Shop.initialize!
Shop.routes.draw do
  resources :products, only: %i[index show] do
    get :search, on: :collection
    post :buy, on: :member
    resources :reviews, only: %i[index create]
  end
  get "offer", to: "products#offer"
  %w[prices summary feed].each { |report| get "reports/#{report}", to: "reports##{report}" }
end

ActiveRecord::Base.connection.then do |database|
  database.execute("PRAGMA journal_mode = WAL")
  database.create_table(:products) do |table|
    table.string :name
    table.integer :price
  end
  database.create_table(:reviews) do |table|
    table.references :product
    table.integer :stars
    table.text :body
  end
end

# Something for sale.
class Product < ActiveRecord::Base
  has_many :reviews
end

# What a visitor thinks of a product.
class Review < ActiveRecord::Base
  # SQLite waits for its lock without releasing the GVL, so two threads of one worker must not write at once.
  WRITING = Mutex.new

  belongs_to :product
  validates :stars, inclusion: 1..5
end

class PaymentDeclined < StandardError; end

# What all pages share.
class ApplicationController < ActionController::Base
  layout "shop"
  rescue_from(ActiveRecord::RecordNotFound) { head :not_found }
  rescue_from(PaymentDeclined) { |error| render json: { error: error.message }, status: :payment_required }
end

# Shows, finds and sells products.
class ProductsController < ApplicationController
  def index
    @page = params[:page].to_i
    @products = Product.order(:id).offset(@page * 5).limit(5)
  end

  def show
    product = Product.find(params[:id])
    Audit::LOG << Audit.new(request) if params[:audit] && ENV["LEAK"] == "1"
    render json: { product:, quote: Quote.for(params[:visitor], product).text }
  end

  def search
    render json: Product.where(price: params[:from].to_i..).order(:price).limit(5).pluck(:name)
  end

  def offer
    redirect_to product_path(Product.order(:price).first)
  end

  def buy
    raise PaymentDeclined, "no credit for #{Product.find(params[:id]).name}"
  end
end

# Reads and writes reviews.
class ReviewsController < ApplicationController
  before_action { @product = Product.find(params[:product_id]) }

  def index
    @reviews = @product.reviews.order(id: :desc).limit(3)
  end

  def create
    review = Review::WRITING.synchronize { @product.reviews.create!(params.permit(:stars, :body)) }
    render json: review, status: :created
  end
end

# Rare pages. Each loads code when it is first used.
class ReportsController < ApplicationController
  def prices
    send_data PriceList.write(Product.limit(20)), type: :csv, filename: "prices.csv"
  end

  def summary
    @total = Product.sum(:price)
    @stars = Review.group(:stars).count
  end

  def feed
    render xml: Feed.write(Product.order(id: :desc).limit(5))
  end
end

Product.insert_all(Array.new(50) { |i| { name: "Product #{i}", price: 100 + i } })
# An SQLite connection must not cross a fork.
ActiveRecord::Base.connection_pool.disconnect!

run Rails.application
