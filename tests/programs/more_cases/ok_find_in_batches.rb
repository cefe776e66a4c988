# Healthy: a job walks a table in batches. Each lives through several collections, and the last is in hand at the end.
# After the console run in sidekiq/sidekiq#3229. Needs Debian's ruby-activerecord and ruby-sqlite3.
require_relative "../cases/serve"
require "active_record"
ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: ":memory:")
ActiveRecord::Base.connection.create_table(:posts) { |table| table.text :body }
ActiveRecord::Base.connection.execute(<<~SQL)
  WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 30000)
  INSERT INTO posts SELECT id, printf('%200d', id) FROM n
SQL
class Post < ActiveRecord::Base; end
Post.find_in_batches(batch_size: 3000) do |batch|
  @batch = batch
  batch.each { |post| serve(post.id + post.body.size) }
end
