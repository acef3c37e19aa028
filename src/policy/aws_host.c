/* The names are from the endpoint rules that AWS publishes with its SDKs. */
#include "policy/aws_host.h"

static const struct domain {
	const char *suffix;
	bool has_endpoints;
} domains[] = {
	{".amazonaws.com", true},
	{".amazonaws.com.cn", true},
	{".amazonaws.eu", true},
	{".api.aws", true},
	{".aws", false},
	{".amazon.com", false},
	{".amazonwebservices.com.cn", false},
	{".amazoncognito.com", false},
	{".amplifyapp.com", false},
	{".awsapprunner.com", false},
	{".awsapps.com", false},
	{".awsglobalaccelerator.com", false},
	{".cloudfront.net", false},
	{".elasticbeanstalk.com", false},
};

/*
 * A stem is what precedes the region. A stem of one label is an endpoint, and
 * names its service unless it is listed. A longer one has to be listed.
 */
static const struct stem {
	const char *text; /* a leading dot stands for any labels, or none */
	const char *service;
	bool is_customers;
} stems[] = {
	{".s3", "s3"},
	{".s3-accelerate", "s3"},
	{".s3-accesspoint", "s3"},
	{".s3-control", "s3"},
	{".s3-external-1", "s3"},
	{".ddb", "dynamodb"},
	{".control-kinesis", "kinesis"},
	{".data-kinesis", "kinesis"},
	{".execute-api", "execute-api", true},
	{".s3-object-lambda", "s3-object-lambda", true},
	{"a2i-runtime.sagemaker", "sagemaker"},
	{"api.detective", "detective"},
	{"api.ecr", "ecr"},
	{"api.ecr-public", "ecr-public"},
	{"api.iotwireless", "iotwireless"},
	{"api.mediatailor", "mediatailor"},
	{"api.pricing", "pricing"},
	{"api.sagemaker", "sagemaker"},
	{"appconfigdata", "appconfig"},
	{"appstream2", "appstream"},
	{"bedrock-agent", "bedrock"},
	{"bedrock-agent-runtime", "bedrock"},
	{"bedrock-agentcore-control", "bedrock-agentcore"},
	{"bedrock-data-automation", "bedrock"},
	{"bedrock-data-automation-runtime", "bedrock"},
	{"bedrock-runtime", "bedrock"},
	{"catalog.marketplace", "aws-marketplace"},
	{"cloudhsmv2", "cloudhsm"},
	{"data-ats.iot", "iotdata"},
	{"email", "ses"},
	{"featurestore-runtime.sagemaker", "sagemaker"},
	{"forecastquery", "forecast"},
	{"global.health", "health"},
	{"ingest.timestream", "timestream"},
	{"ivsrealtime", "ivs"},
	{"mail-manager", "ses"},
	{"maps.geo", "geo-maps"},
	{"memory-db", "memorydb"},
	{"metrics.sagemaker", "sagemaker"},
	{"models-v2-lex", "lex"},
	{"oidc", "sso-oauth"},
	{"personalize-events", "personalize"},
	{"personalize-runtime", "personalize"},
	{"pinpoint", "mobiletargeting"},
	{"places.geo", "geo-places"},
	{"portal.sso", "awsssoportal"},
	{"query.timestream", "timestream"},
	{"queue", "sqs"},
	{"routes.geo", "geo-routes"},
	{"runtime-v2-lex", "lex"},
	{"runtime.sagemaker", "sagemaker"},
	{"servicecatalog-appregistry", "servicecatalog"},
	{"streams.dynamodb", "dynamodb"},
};

/* Such as us-east-1 or us-gov-west-1. */
static bool is_region(struct slice label)
{
	struct slice part = slice_cut(&label, '-');
	size_t words = 0;
	uint64_t n;

	if (part.len != 2 && !slice_eq(part, S("eusc")))
		return false;
	for (; label.len > 0; part = slice_cut(&label, '-'), words++)
		for (size_t i = 0; i < part.len; i++)
			if (part.ptr[i] < 'a')
				return false;
	return words >= 2 && slice_to_u64(part, UINT8_MAX, &n);
}

static struct slice last_label(struct slice name)
{
	struct slice label = name;

	while (name.len > 0)
		label = slice_cut(&name, '.');
	return label;
}

static bool drop_end(struct slice *s, struct slice end)
{
	if (!slice_ends(*s, end))
		return false;
	s->len -= end.len;
	return true;
}

/* S3 also has the older form s3-REGION. */
static struct slice take_region(struct slice *name)
{
	struct slice region = last_label(*name);

	if (slice_starts(region, S("s3-")))
		region = slice_skip(region, strlen("s3-"));
	if (region.len == name->len || !is_region(region))
		return S("");
	name->len -= region.len + 1;
	return region;
}

static bool is_stem(const struct stem *s, struct slice stem)
{
	struct slice text = slice_str(s->text);

	if (s->text[0] != '.')
		return slice_eq(stem, text);
	return slice_ends(stem, text) || slice_eq(stem, slice_skip(text, 1));
}

static void read_stem(struct slice stem, struct aws_host *out)
{
	out->region = take_region(&stem);
	drop_end(&stem, S(".global"));
	drop_end(&stem, S(".dualstack"));
	drop_end(&stem, S("-fips"));
	for (size_t i = 0; i < ARRAY_LEN(stems); i++) {
		if (is_stem(&stems[i], stem)) {
			out->service = slice_str(stems[i].service);
			out->is_endpoint = !stems[i].is_customers;
			return;
		}
	}
	if (slice_starts(last_label(stem), S("s3express-")))
		out->service = S("s3express");
	else if (!slice_has(stem, '.'))
		out->service = stem;
	out->is_endpoint = out->service.len > 0;
}

struct aws_host aws_host_read(struct slice name)
{
	struct aws_host host = {0};

	for (size_t i = 0; i < ARRAY_LEN(domains) && !host.is_amazons; i++) {
		host.is_amazons = drop_end(&name, slice_str(domains[i].suffix));
		if (host.is_amazons && domains[i].has_endpoints)
			read_stem(name, &host);
	}
	if (!host.is_amazons || host.service.len > 0)
		return host;
	while (name.len > 0) {
		struct slice label = slice_cut(&name, '.');

		if (is_region(label))
			host.region = label;
	}
	return host;
}
