# frozen_string_literal: true

require "json"
require "net/http"
require "openssl"
require "securerandom"
require "time"

require_relative "setline/errors"
require_relative "setline/raw_json"
require_relative "setline/model"
require_relative "setline/models"
require_relative "setline/connections"
require_relative "setline/transport"
require_relative "setline/list"
require_relative "setline/resources"
require_relative "setline/client"
require_relative "setline/webhook"
