server_sources += files(
  'advert.c',
  'choice.c',
  'commands.c',
  'fleet.c',
  'links.c',
  'locate.c',
  'moves.c',
  'pulse.c',
  'relay.c',
  'steward.c',
  'trust.c',
)
