# `darwo build` gathers the files below for the champion, and builds the bento from this file.
# Plain `bentoml build` has none of them, and fails with that advice.
service: darwo.serving.packaged:Darwo
name: darwo
description: Picks each impression's ad revenue weight, and the ads to show.
include:
  - /darwo/ # the installed package
  - /lineup.json # the champion
  - /settings.json
  - /feature_store.yaml # without its passwords
  - /definitions.py # darwo's feature views
  - /.darwo/ # a snapshot of the online store, if that is SQLite
python:
  lock_packages: false # `darwo build` pins darwo's requirements to the installed versions
